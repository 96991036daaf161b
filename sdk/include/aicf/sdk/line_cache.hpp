// For references of products.
#pragma once

#include <cstdint>
#include <optional>
#include <unordered_map>
#include <utility>

namespace aicf::sdk {

/// Keeps rows or columns that have been converted to float64, since many elements share each.
template <class Line>
class LineCache {
 public:
  explicit LineCache(int64_t values_in_line)
      : room_(kKeptValues / (static_cast<size_t>(values_in_line) + kOverhead)) {}

  /// `convert` fills a Line. The result is valid until the next call.
  template <class Convert>
  const Line& at(int64_t key, const Convert& convert) {
    if (const auto found = kept_.find(key); found != kept_.end()) return found->second;
    // Once full it stays as it is, which serves a scan that repeats better than any eviction.
    Line& line = kept_.size() < room_ ? kept_[key] : scratch_;
    if (&line != &scratch_ || std::exchange(scratch_key_, key) != key) convert(line);
    return line;
  }

 private:
  static constexpr size_t kKeptValues = size_t{1} << 22;
  static constexpr size_t kOverhead = 16;

  size_t room_;
  std::unordered_map<int64_t, Line> kept_;
  Line scratch_;
  std::optional<int64_t> scratch_key_;
};

}  // namespace aicf::sdk
