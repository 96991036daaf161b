// The variant under test. Each call into it is announced first, so that a crash has a cause.
#pragma once

#include <functional>
#include <memory>
#include <optional>

#include "core/model/variant.hpp"
#include "harness/check/claims.hpp"
#include "harness/check/protocol.hpp"

namespace aicf::harness {

struct Case {
  core::Problem problem;
  DataKind data = DataKind::noise;
  bool thorough = false;  ///< also launch it from several threads, and as a timer would
  bool brief = false;     ///< one launch is enough: other cases show what repeating it would
};

class Subject {
 public:
  using Announce = std::function<void(const Step&)>;

  Subject(std::shared_ptr<const core::LoadedVariant> variant, std::shared_ptr<const core::Op> op,
          const core::Device& device, Announce announce);

  [[nodiscard]] const core::LoadedVariant& variant() const { return *variant_; }
  [[nodiscard]] const core::Op& op() const { return *op_; }
  [[nodiscard]] const core::Device& device() const { return *device_; }
  [[nodiscard]] std::span<const Claim> claims() const { return claims_; }

  /// Throws INVALID_ARGUMENT if the sample is no valid problem of the op.
  [[nodiscard]] core::Problem parse(std::string_view sample) const;
  [[nodiscard]] core::Problem problem(const formats::ProblemSpec& spec) const;

  core::Fit fit(const core::Problem& problem, uint32_t call_flags = 0);
  /// The problem, if it is valid, has work to do, and the variant supports it.
  std::optional<core::Problem> accept(Draft draft, const core::Problem& like);
  /// The same, or else that problem with its rows padded to whole vectors.
  std::optional<core::Problem> accept_or_pad(const Draft& draft, const core::Problem& like);
  std::optional<core::Problem> accept_or_pad(const core::Problem& problem);
  /// Why it last declined a problem that the host would have offered it, or else the host's reason.
  [[nodiscard]] const std::string& refusal() const { return refusal_; }
  void note_refusal(std::string reason) { refusal_ = std::move(reason); }

  /// Later steps are part of this case.
  void begin(const Case& trial);
  void count_case() { ++step_.cases; }
  [[nodiscard]] size_t cases() const { return step_.cases; }
  void announce(std::string_view doing);
  /// Tells the parent, from any thread, that the last step is still under way.
  void show_life() const { announce_({}); }

 private:
  std::shared_ptr<const core::LoadedVariant> variant_;
  std::shared_ptr<const core::Op> op_;
  const core::Device* device_;
  std::vector<Claim> claims_;
  Announce announce_;
  Step step_;
  std::string refusal_;
};

/// Roughly the nanoseconds that checking a problem takes, from its memory and its arithmetic.
double cost_of(const core::Problem& problem);

}  // namespace aicf::harness
