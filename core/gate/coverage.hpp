// Which problems count as one when a variant is verified. See docs/reference/gate.md.
#pragma once

#include <cstdint>
#include <unordered_set>

#include "core/model/problem.hpp"
#include "core/store/verdict.hpp"

namespace aicf::core {

/// The hashes of a problem, its bucket and its family, for a build that has this hash.
Verification verification_of(const Problem& problem, uint32_t call_flags, uint64_t build);

/// What has been verified of problems that differ only in sizes that vary with the batch. Each is
/// verified by itself until that has taken a second in all, and from then on one of each bucket.
class VerifiedFamily {
 public:
  void add(const Verification& verification);
  [[nodiscard]] bool covers(const Verification& verification) const;

 private:
  std::unordered_set<uint64_t> problems_;
  std::unordered_set<uint64_t> buckets_;
  uint64_t microseconds_ = 0;
};

}  // namespace aicf::core
