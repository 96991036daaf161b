// A request's problem as machine words, by which a cached call finds its plan.
#pragma once

#include <cstdint>
#include <span>
#include <string_view>

#include "core/dispatch/small_buffer.hpp"
#include "core/model/request.hpp"

namespace aicf::core {

/// Multiplying by it spreads a word's bits upward.
constexpr uint64_t kGoldenRatio = 0x9E3779B97F4A7C15;

/// Requests with equal keys are the same problem, so if one is valid then so are all. Only where
/// their tensors lie is left to be checked on each call.
class CallKey {
 public:
  CallKey(const RequestView& request, std::string_view forced_variant);

  [[nodiscard]] std::span<const uint64_t> words() const { return {words_.data(), size_}; }
  [[nodiscard]] uint64_t hash() const { return hash_; }

  [[nodiscard]] bool equals(std::span<const uint64_t> other) const {
    if (other.size() != size_) return false;
    const uint64_t* words = words_.data();
    uint64_t differences = 0;
    for (size_t i = 0; i < size_; ++i) differences |= words[i] ^ other[i];
    return differences == 0;
  }

  /// Whether a plan made for `planned` can run this request: the two differ at most in that this
  /// one's tensors are better aligned, or that more of its run-time attributes are at defaults.
  [[nodiscard]] bool fits(std::span<const uint64_t> planned) const;

 private:
  SmallBuffer<uint64_t, 256> words_;
  size_t demand_words_;  // the first words, whose low bytes say what a call demands of a plan
  size_t size_;
  uint64_t hash_;
};

}  // namespace aicf::core
