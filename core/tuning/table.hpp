// The entries of tuning files in memory. They stay lines of text until one is asked for.
#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <unordered_map>
#include <vector>

#include "core/line_format.hpp"
#include "core/tuning/entry.hpp"
#include "core/tuning/nearest.hpp"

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
  /// Builds the indices that `nearest` would otherwise build when it first needs them.
  void index_classes();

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
  Neighbour nearest(const std::string& device, const std::string& class_key,
                    std::span<const int64_t> sizes);

  /// A whole file, sorted by device and key.
  [[nodiscard]] std::string text() const;

 private:
  struct Row {
    std::string line;
    std::vector<int64_t> sizes;
    uint64_t rank;
    bool has_winner;
  };
  struct Class {
    std::vector<size_t> rows;
    std::optional<NearestIndex> index;
  };

  void put(const TuningEntry& head, std::string_view line);
  const NearestIndex& index_of(Class& members);

  std::vector<Row> rows_;
  std::unordered_map<std::string, size_t> row_by_key_;
  /// The latest row that is not fully aligned, by the key that it would have if it were.
  std::unordered_map<std::string, size_t> row_by_aligned_key_;
  std::unordered_map<std::string, Class> classes_;
  size_t lines_added_ = 0;
};

}  // namespace aicf::core
