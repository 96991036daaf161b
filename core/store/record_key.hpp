// Which problems a record keeps as one.
#pragma once

#include <cstdint>
#include <span>

#include "core/model/bucket.hpp"
#include "core/model/problem.hpp"

namespace aicf::core {

/// Hashes that are the same in every process.
struct RecordKey {
  static RecordKey of(const Problem& problem);

  /// The entry of this very problem, or of a nearby batch size. Null if it needs one of its own.
  template <class Entry, class KeyOf>
  [[nodiscard]] Entry* stand_in_among(std::span<Entry> entries, const KeyOf& key_of) const {
    size_t in_family = 0;
    Entry* mate = nullptr;
    for (Entry& entry : entries) {
      const RecordKey known = key_of(entry);
      if (known.problem == problem) return &entry;
      if (known.family != family) continue;
      ++in_family;
      if (known.bucket == bucket && known.sizes != sizes) mate = &entry;
    }
    return in_family >= kProblemsBeforeBuckets ? mate : nullptr;
  }

  uint64_t problem = 0;
  uint64_t family = 0;
  uint64_t bucket = 0;
  uint64_t sizes = 0;
};

}  // namespace aicf::core
