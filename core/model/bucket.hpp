// Which problems count as one in tuning and recording. See docs/reference/selection.md.
#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include "core/model/op.hpp"

namespace aicf::core {

/// So many problems of a family are each taken by themselves, before any shares its bucket's.
constexpr size_t kProblemsBeforeBuckets = 4;

/// Sizes up to 8 are each their own. From there, each doubling has three: up to 1.25, 1.5 and 2
/// times its start.
int bucket_of(int64_t size);

/// A problem's place among those of its class.
struct Bucket {
  Bucket(const Op& op, std::span<const int64_t> sizes);

  std::vector<int64_t> family;  // the sizes that do not vary with the batch
  std::vector<int64_t> range;   // the buckets of those that do

  bool operator==(const Bucket&) const = default;
};

}  // namespace aicf::core
