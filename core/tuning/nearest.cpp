#include "core/tuning/nearest.hpp"

#include <algorithm>
#include <cmath>
#include <tuple>

namespace aicf::core {
namespace {

constexpr size_t kLeafSize = 8;
constexpr double kInfinity = std::numeric_limits<double>::infinity();

double coordinate_of(int64_t size) { return size > 0 ? std::log2(static_cast<double>(size)) : -1; }

double square(double value) { return value * value; }

}  // namespace

NearestIndex::NearestIndex(std::span<const Item> items) {
  if (items.empty()) return;
  dimensions_ = items[0].sizes.size();
  for (const Item& item : items) {
    if (item.sizes.size() != dimensions_) continue;
    points_.push_back({coordinates_.size(), item.value, item.rank});
    for (const int64_t size : item.sizes) coordinates_.push_back(coordinate_of(size));
  }
  if (dimensions_ == 0) points_ = {std::ranges::min(points_, {}, &Point::rank)};
  build(1, points_);
}

void NearestIndex::build(size_t node, std::span<Point> points) {
  boxes_.resize(std::max(boxes_.size(), (node + 1) * dimensions_));
  size_t widest = 0;
  double widest_width = 0;
  for (size_t d = 0; d < dimensions_; ++d) {
    Interval& box = boxes_[node * dimensions_ + d] = {kInfinity, -kInfinity};
    for (const Point& point : points) {
      box.low = std::min(box.low, coordinates_[point.offset + d]);
      box.high = std::max(box.high, coordinates_[point.offset + d]);
    }
    if (box.high - box.low > widest_width) {
      widest = d;
      widest_width = box.high - box.low;
    }
  }
  if (points.size() <= kLeafSize) return;
  const size_t half = points.size() / 2;
  std::ranges::nth_element(points, points.begin() + static_cast<ptrdiff_t>(half), {},
                           [&](const Point& point) { return coordinates_[point.offset + widest]; });
  build(2 * node, points.first(half));
  build(2 * node + 1, points.subspan(half));
}

double NearestIndex::distance_to_box(size_t node, std::span<const double> query) const {
  double distance = 0;
  for (size_t d = 0; d < dimensions_; ++d) {
    const Interval& box = boxes_[node * dimensions_ + d];
    distance += square(query[d] - std::clamp(query[d], box.low, box.high));
  }
  return distance;
}

void NearestIndex::search(size_t node, std::span<const Point> points, std::span<const double> query,
                          Match& best) const {
  if (points.size() <= kLeafSize) {
    for (const Point& point : points) {
      double distance = 0;
      for (size_t d = 0; d < dimensions_; ++d) {
        distance += square(query[d] - coordinates_[point.offset + d]);
      }
      if (std::tie(distance, point.rank) < std::tie(best.distance, best.rank)) {
        best = {point.value, distance, point.rank};
      }
    }
    return;
  }
  struct Child {
    size_t node;
    std::span<const Point> points;
    double distance;
  };
  const size_t half = points.size() / 2;
  Child near{2 * node, points.first(half), distance_to_box(2 * node, query)};
  Child far{2 * node + 1, points.subspan(half), distance_to_box(2 * node + 1, query)};
  if (far.distance < near.distance) std::swap(near, far);
  for (const Child& child : {near, far}) {
    if (child.distance <= best.distance) search(child.node, child.points, query, best);
  }
}

NearestIndex::Match NearestIndex::nearest(std::span<const int64_t> sizes) const {
  Match best;
  if (sizes.size() != dimensions_) return best;
  std::vector<double> query(dimensions_);
  std::ranges::transform(sizes, query.begin(), coordinate_of);
  search(1, points_, query, best);
  return best;
}

}  // namespace aicf::core
