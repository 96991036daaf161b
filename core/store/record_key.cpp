#include "core/store/record_key.hpp"

#include <xxhash.h>

#include "core/store/tuning_entry.hpp"

namespace aicf::core {

RecordKey RecordKey::of(const Problem& problem) {
  const auto hash = [](const auto& items, uint64_t seed) {
    return XXH3_64bits_withSeed(items.data(), items.size() * sizeof items[0], seed);
  };
  const Bucket place(problem.op(), problem.sizes());
  const uint64_t family_hash = hash(place.family, hash(problem.class_key(), 0));
  return {.problem = hash(fully_aligned(problem.key()), 0),
          .family = family_hash,
          .bucket = hash(place.range, family_hash),
          .sizes = hash(problem.sizes(), family_hash)};
}

}  // namespace aicf::core
