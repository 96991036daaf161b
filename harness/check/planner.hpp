// The list of a variant's cases while it is being made, and the means of making one.
#pragma once

#include <map>
#include <set>
#include <span>
#include <tuple>

#include "harness/check/arrangement.hpp"
#include "harness/check/bases.hpp"

namespace aicf::harness {

/// One for each of a base's stretches.
using Lengths = std::vector<int64_t>;
/// Each step of making a case passes an absent problem on.
using MaybeProblem = std::optional<core::Problem>;
using Edit = std::function<Draft(Draft)>;

/// In the units of cost_of.
constexpr double kOrdinaryCost = 3e6;

class Planner {
 public:
  Planner(Subject& subject, std::span<const Base> bases, base::Random& random);

  [[nodiscard]] Subject& subject() const { return *subject_; }
  [[nodiscard]] const core::Op& op() const { return subject_->op(); }
  [[nodiscard]] std::span<const Claim> claims() const { return subject_->claims(); }
  /// The claimed attributes that are real numbers.
  [[nodiscard]] std::vector<const AicfAttrDesc*> factors() const;
  [[nodiscard]] base::Random& random() const { return *random_; }
  [[nodiscard]] bool on_gpu() const { return subject_->device().is_gpu(); }
  /// What the dearest cases cost.
  [[nodiscard]] double large_cost() const { return large_cost_; }
  /// The kinds of data that the op's reference can judge.
  [[nodiscard]] std::span<const DataKind> data_kinds() const { return data_kinds_; }

  /// As they were found, but made cheap where they can be.
  [[nodiscard]] std::span<const Base> bases() const { return bases_; }
  /// The number of axes that most bases have, as a GEMM has three.
  [[nodiscard]] size_t usual_axes() const { return usual_[0]->stretches.size(); }
  /// The bases that have so many, in turn.
  const Base& next_usual() { return *usual_[next_usual_++ % usual_.size()]; }
  /// Offers the bases in turn, until `count` of them have made a case.
  void on_bases(size_t count, const std::function<bool(const Base&)>& make);

  /// The base at those lengths or the nearest that the variant accepts. While it costs more than
  /// `limit`, its axes other than `kept` are shortened.
  MaybeProblem sized(const Base& base, Lengths lengths, double limit,
                     std::optional<size_t> kept = {});
  /// The same on the next usual base. It tries a few, since each may have its own limits.
  MaybeProblem usual_at(const Lengths& lengths, double limit, std::optional<size_t> kept = {});
  /// Ragged, and just long enough for a few vectors and their tail.
  MaybeProblem small(const Base& base);
  /// Every axis a multiple of the usual tiles.
  MaybeProblem aligned(const Base& base);

  /// After an edit, if the variant accepts that.
  MaybeProblem edited(const MaybeProblem& problem, const Edit& edit);
  /// With the claim used in that way, or in any, if the variant accepts that.
  MaybeProblem with(const MaybeProblem& problem, const Claim& claim, size_t way);
  MaybeProblem with(const MaybeProblem& problem, const Claim& claim);
  /// With as few claims as the variant accepts.
  MaybeProblem plain(MaybeProblem problem);
  /// With about one in `rarity` of the claims added, as far as the variant accepts them.
  MaybeProblem with_some_claims(MaybeProblem problem, int rarity);

  /// False if there is no problem, the case is known, or the budget is spent.
  bool add(const MaybeProblem& problem, DataKind data = DataKind::noise);
  /// The same, for a case that gets one launch.
  bool add_brief(const MaybeProblem& problem, DataKind data = DataKind::noise);

  /// The same, for a case that runs before all others.
  bool add_first(const MaybeProblem& problem, DataKind data);

  /// Otherwise cheapest first.
  std::vector<Case> take_cases();

 private:
  bool add_case(Case trial, bool is_first = false);

  Subject* subject_;
  std::vector<Base> bases_;
  std::vector<const Base*> usual_;
  base::Random* random_;
  double large_cost_;
  std::vector<DataKind> data_kinds_;
  size_t next_base_ = 0;
  size_t next_usual_ = 0;
  /// By claim, way and first dtype: how often that was declined, or -1 once it was accepted.
  std::map<std::tuple<const Claim*, size_t, AicfDtype>, int> refusals_;
  double total_cost_ = 0;
  std::set<std::tuple<std::string, DataKind, bool>> known_;
  std::multimap<double, Case> cases_;
};

Lengths lengths_of(const Base& base);
Edit on_operand(size_t slot, std::function<formats::TensorSpec(formats::TensorSpec)> change);
Edit twisting(size_t slot, Twist twist);

// The families of cases. docs/reference/checking.md lists them.
void add_claim_cases(Planner& planner);
void add_data_cases(Planner& planner);
void add_layout_cases(Planner& planner);
void add_size_cases(Planner& planner);
void add_path_cases(Planner& planner);
void add_long_sum_cases(Planner& planner);
void add_large_cases(Planner& planner);
void add_mixed_cases(Planner& planner);

}  // namespace aicf::harness
