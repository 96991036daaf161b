// Finding, among many problems of one class, the one whose sizes are nearest.
#pragma once

#include <cstddef>
#include <cstdint>
#include <limits>
#include <span>
#include <vector>

namespace aicf::core {

/// A k-d tree over the logarithms of sizes, so that 16 is as near to 32 as 4096 is to 8192. Each
/// node keeps the box around its points, which prunes well even for a query far from all of them.
class NearestIndex {
 public:
  struct Item {
    std::span<const int64_t> sizes;
    size_t value;
    uint64_t rank;  // of two that are equally near, the lower wins
  };

  struct Match {
    size_t value = 0;
    double distance =
        std::numeric_limits<double>::infinity();  // squared; infinite if there is none
    uint64_t rank = 0;
  };

  /// Items that have another number of sizes than the first are left out.
  explicit NearestIndex(std::span<const Item> items);

  [[nodiscard]] Match nearest(std::span<const int64_t> sizes) const;

 private:
  struct Point {
    size_t offset;  // into coordinates_
    size_t value;
    uint64_t rank;
    double order = 0;  // scratch for `halve`
  };
  struct Interval {
    double low;
    double high;
  };

  // Node n has the children 2n and 2n + 1, which take the two halves of its points.
  void build(size_t node, std::span<Point> points);
  /// Puts the lower half first, along the dimension in which the points spread most.
  void halve(std::span<Point> points) const;
  /// Exact for a leaf's few points, and taken from a sample of more.
  [[nodiscard]] Interval span_of(std::span<const Point> points, size_t dimension) const;
  void search(size_t node, std::span<const Point> points, std::span<const double> query,
              Match& best) const;
  [[nodiscard]] double distance_to_box(size_t node, std::span<const double> query) const;

  size_t dimensions_ = 0;
  std::vector<double> coordinates_;
  std::vector<Point> points_;
  std::vector<Interval> boxes_;  // one for each dimension of each node
};

}  // namespace aicf::core
