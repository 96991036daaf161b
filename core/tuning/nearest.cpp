#include "core/tuning/nearest.hpp"

#include <algorithm>
#include <cmath>
#include <tuple>

namespace aicf::core {
namespace {

constexpr size_t kLeafSize = 8;
constexpr size_t kSampleSize = 2 * kLeafSize;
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

NearestIndex::Interval NearestIndex::span_of(std::span<const Point> points,
                                             size_t dimension) const {
  Interval span{kInfinity, -kInfinity};
  for (size_t i = 0; i < points.size(); i += 1 + points.size() / kSampleSize) {
    const double coordinate = coordinates_[points[i].offset + dimension];
    span = {std::min(span.low, coordinate), std::max(span.high, coordinate)};
  }
  return span;
}

void NearestIndex::halve(std::span<Point> points) const {
  size_t widest = 0;
  double widest_width = 0;
  for (size_t d = 0; d < dimensions_; ++d) {
    const auto [low, high] = span_of(points, d);
    if (high - low <= widest_width) continue;
    widest = d;
    widest_width = high - low;
  }
  for (Point& point : points) point.order = coordinates_[point.offset + widest];
  std::nth_element(points.begin(), points.begin() + std::ssize(points) / 2, points.end(),
                   [](const Point& a, const Point& b) { return a.order < b.order; });
}

void NearestIndex::build(size_t node, std::span<Point> points) {
  boxes_.resize(std::max(boxes_.size(), (node + 1) * dimensions_));
  if (points.size() <= kLeafSize) {
    for (size_t d = 0; d < dimensions_; ++d) boxes_[node * dimensions_ + d] = span_of(points, d);
    return;
  }
  halve(points);
  build(2 * node, points.first(points.size() / 2));
  build(2 * node + 1, points.subspan(points.size() / 2));
  for (size_t d = 0; d < dimensions_; ++d) {
    const Interval left = boxes_[2 * node * dimensions_ + d];
    const Interval right = boxes_[(2 * node + 1) * dimensions_ + d];
    boxes_[node * dimensions_ + d] = {std::min(left.low, right.low),
                                      std::max(left.high, right.high)};
  }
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
