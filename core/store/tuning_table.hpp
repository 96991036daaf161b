// The entries of tuning files in memory. They stay lines of text until one is asked for.
#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <limits>
#include <map>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <unordered_map>
#include <vector>

#include "core/store/line_format.hpp"
#include "core/store/tuning_entry.hpp"

namespace aicf::core {

class TuningTable {
 public:
  struct Reading {
    size_t sound_lines = 0;
    size_t damaged_lines = 0;
  };

  /// Adds the lines of a file. An entry replaces an earlier one of its device and key. The
  /// gate's verdicts, which share a shipped file, are passed over.
  Reading add(std::string_view text);

  [[nodiscard]] size_t size() const { return rows_.size(); }
  /// The lines that were added and do not count: damaged or replaced ones.
  [[nodiscard]] size_t waste() const { return lines_added_ - rows_.size(); }
  void forget_waste() { lines_added_ = rows_.size(); }

  /// The entry's line, or "".
  [[nodiscard]] std::string_view find(const std::string& device, const std::string& key) const;
  /// The lines that TuningCache::find_at_any_address describes.
  [[nodiscard]] std::vector<std::string_view> find_at_any_address(const std::string& device,
                                                                  const std::string& key) const;

  struct Neighbour {
    std::string_view line{};  // empty if there is none
    double distance = std::numeric_limits<double>::infinity();
  };
  /// Among the entries with a winner in its own bucket, or else in the nearest that have any. The
  /// distance is squared.
  [[nodiscard]] Neighbour nearest(const std::string& device, const std::string& class_key,
                                  std::span<const int64_t> sizes) const;

  /// The lines of a class whose sizes `wanted` accepts.
  [[nodiscard]] std::vector<std::string_view> select(
      const std::string& device, const std::string& class_key,
      const std::function<bool(std::span<const int64_t>)>& wanted) const;

  /// A whole file, sorted by device and key.
  [[nodiscard]] std::string text() const;

 private:
  struct Row {
    std::string line;
    std::vector<int64_t> sizes;
    uint64_t rank;
    bool has_winner;
  };
  /// Rows by the buckets of all their sizes.
  using Class = std::map<std::vector<int>, std::vector<size_t>>;

  void put(const TuningEntry& head, std::string_view line);

  std::vector<Row> rows_;
  std::unordered_map<std::string, size_t> row_by_key_;
  /// The latest row that is not fully aligned, by the key that it would have if it were.
  std::unordered_map<std::string, size_t> row_by_aligned_key_;
  std::unordered_map<std::string, Class> classes_;
  size_t lines_added_ = 0;
};

}  // namespace aicf::core
