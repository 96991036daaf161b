#include "core/model/bucket.hpp"

#include <bit>

namespace aicf::core {

int bucket_of(int64_t size) {
  if (size <= 8) return static_cast<int>(std::max<int64_t>(size, 0));
  const auto below = static_cast<uint64_t>(size - 1);
  const auto width = static_cast<int>(std::bit_width(below));
  const auto quarter = static_cast<int>(below >> (width - 3) & 3);
  return 9 + 3 * (width - 4) + std::min(quarter, 2);
}

Bucket::Bucket(const Op& op, std::span<const int64_t> sizes) {
  for (size_t i = 0; i < std::min(sizes.size(), op.sizes().size()); ++i) {
    const bool varies = (op.sizes()[i]->flags & AICF_SIZE_BATCH) != 0;
    varies ? range.push_back(bucket_of(sizes[i])) : family.push_back(sizes[i]);
  }
}

}  // namespace aicf::core
