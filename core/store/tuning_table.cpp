#include "core/store/tuning_table.hpp"

#include <xxhash.h>

#include <algorithm>
#include <array>
#include <cmath>

#include "core/model/bucket.hpp"
#include "core/store/verdict.hpp"

namespace aicf::core {
namespace {

constexpr size_t kShortestLine = 32;

std::string joined(const std::string& device, const std::string& key) {
  return device + '\t' + key;
}

std::vector<int> buckets_of(std::span<const int64_t> sizes) {
  std::vector<int> buckets(sizes.size());
  std::ranges::transform(sizes, buckets.begin(), bucket_of);
  return buckets;
}

/// Squared, over logarithms, so that 16 is as near to 32 as 4096 is to 8192.
double distance_between(std::span<const int64_t> one, std::span<const int64_t> other) {
  if (one.size() != other.size()) return HUGE_VAL;
  const auto positive = [](int64_t size) { return size > 0 ? static_cast<double>(size) : 0.5; };
  double distance = 0;
  for (size_t i = 0; i < one.size(); ++i) {
    if (one[i] != other[i])
      distance += std::pow(std::log2(positive(one[i]) / positive(other[i])), 2);
  }
  return distance;
}

}  // namespace

TuningTable::Reading TuningTable::add(std::string_view text) {
  if (rows_.empty()) {
    size_t lines = 0;
    for_each_line(text, [&](std::string_view line) { lines += line.size() >= kShortestLine; });
    rows_.reserve(lines);
    row_by_key_.reserve(lines);
  }
  Reading reading;
  for_each_line(text, [&](std::string_view line) {
    if (line.starts_with(kVerdictTag) || line.starts_with(kVerificationTag)) return;
    const std::optional<TuningEntry> head = parse_line_head(line);
    if (head) put(*head, line);
    ++(head ? reading.sound_lines : reading.damaged_lines);
    ++lines_added_;
  });
  return reading;
}

void TuningTable::put(const TuningEntry& head, std::string_view line) {
  // The rank breaks ties in a way that the order of lines cannot change.
  Row row{std::string(line), head.sizes, XXH3_64bits(head.key.data(), head.key.size()),
          !head.winner.empty()};
  const auto [place, is_new] = row_by_key_.try_emplace(joined(head.device, head.key), rows_.size());
  if (const std::string aligned = fully_aligned(head.key); aligned != head.key) {
    row_by_aligned_key_[joined(head.device, aligned)] = place->second;
  }
  if (is_new) {
    classes_[joined(head.device, head.class_key)][buckets_of(head.sizes)].push_back(rows_.size());
    rows_.push_back(std::move(row));
  } else {
    rows_[place->second] = std::move(row);
  }
}

std::string_view TuningTable::find(const std::string& device, const std::string& key) const {
  const auto found = row_by_key_.find(joined(device, key));
  return found != row_by_key_.end() ? std::string_view(rows_[found->second].line) : "";
}

std::vector<std::string_view> TuningTable::find_at_any_address(const std::string& device,
                                                               const std::string& key) const {
  std::vector<std::string_view> lines;
  const auto take = [&](const auto& index, const std::string& wanted) {
    const auto found = index.find(joined(device, wanted));
    if (found == index.end() || std::ranges::count(lines, rows_[found->second].line) != 0) return;
    lines.emplace_back(rows_[found->second].line);
  };
  const std::string aligned = fully_aligned(key);
  take(row_by_key_, key);
  take(row_by_key_, aligned);
  take(row_by_aligned_key_, aligned);
  return lines;
}

TuningTable::Neighbour TuningTable::nearest(const std::string& device, const std::string& class_key,
                                            std::span<const int64_t> sizes) const {
  const auto found = classes_.find(joined(device, class_key));
  if (found == classes_.end()) return {};
  Neighbour best;
  uint64_t best_rank = 0;
  const auto search = [&](const std::vector<size_t>& bucket) {
    for (const size_t index : bucket) {
      const Row& row = rows_[index];
      const double distance = row.has_winner ? distance_between(sizes, row.sizes) : HUGE_VAL;
      if (std::tie(distance, row.rank) >= std::tie(best.distance, best_rank)) continue;
      best = {row.line, distance};
      best_rank = row.rank;
    }
  };
  const std::vector<int> own = buckets_of(sizes);
  if (const auto bucket = found->second.find(own); bucket != found->second.end())
    search(bucket->second);
  if (!best.line.empty()) return best;

  // Ring by ring around its own. No size of a near problem is further away than the last ring.
  constexpr int kRings = 8;
  std::array<std::vector<const std::vector<size_t>*>, kRings> rings;
  for (const auto& [buckets, rows] : found->second) {
    int ring = buckets.size() == own.size() ? 0 : kRings;
    for (size_t i = 0; ring < kRings && i < own.size(); ++i)
      ring = std::max(ring, std::abs(buckets[i] - own[i]));
    if (ring < kRings) rings[ring].push_back(&rows);
  }
  for (const auto& ring : rings) {
    const bool was_found = !best.line.empty();
    for (const auto* bucket : ring) search(*bucket);
    if (was_found) break;
  }
  return best;
}

std::vector<std::string_view> TuningTable::select(
    const std::string& device, const std::string& class_key,
    const std::function<bool(std::span<const int64_t>)>& wanted) const {
  std::vector<std::string_view> lines;
  const auto found = classes_.find(joined(device, class_key));
  if (found == classes_.end()) return lines;
  for (const auto& [buckets, rows] : found->second) {
    for (const size_t row : rows) {
      if (wanted(rows_[row].sizes)) lines.emplace_back(rows_[row].line);
    }
  }
  return lines;
}

std::string TuningTable::text() const {
  std::vector<std::pair<std::string_view, size_t>> order(row_by_key_.begin(), row_by_key_.end());
  std::ranges::sort(order);
  std::string text;
  for (const auto& [key, row] : order) text.append(rows_[row].line).append("\n");
  return text;
}

}  // namespace aicf::core
