#include "core/tuning/table.hpp"

#include <xxhash.h>

#include <algorithm>

#include "core/gate/verdict.hpp"

namespace aicf::core {
namespace {

constexpr size_t kShortestLine = 32;

std::string joined(const std::string& device, const std::string& key) {
  return device + '\t' + key;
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
  Class& members = classes_[joined(head.device, head.class_key)];
  if (is_new || row.has_winner != rows_[place->second].has_winner) members.index.reset();
  if (is_new) {
    members.rows.push_back(rows_.size());
    rows_.push_back(std::move(row));
  } else {
    rows_[place->second] = std::move(row);
  }
}

const NearestIndex& TuningTable::index_of(Class& members) {
  if (members.index) return *members.index;
  std::vector<NearestIndex::Item> items;
  for (const size_t row : members.rows) {
    if (rows_[row].has_winner) items.push_back({rows_[row].sizes, row, rows_[row].rank});
  }
  return members.index.emplace(items);
}

void TuningTable::index_classes() {
  for (auto& [name, members] : classes_) index_of(members);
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
                                            std::span<const int64_t> sizes) {
  const auto found = classes_.find(joined(device, class_key));
  if (found == classes_.end()) return {};
  const NearestIndex::Match match = index_of(found->second).nearest(sizes);
  if (match.distance == Neighbour{}.distance) return {};
  return {rows_[match.value].line, match.distance};
}

std::string TuningTable::text() const {
  std::vector<std::pair<std::string_view, size_t>> order(row_by_key_.begin(), row_by_key_.end());
  std::ranges::sort(order);
  std::string text;
  for (const auto& [key, row] : order) text.append(rows_[row].line).append("\n");
  return text;
}

}  // namespace aicf::core
