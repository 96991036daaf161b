#include "harness/check/arrangement.hpp"

#include <aicf/base/dtype.hpp>
#include <aicf/base/portable.hpp>
#include <algorithm>
#include <cstdlib>

namespace aicf::harness {
namespace {

using formats::TensorSpec;

struct Dimension {
  size_t from_end;        // 1 is the last of the shape
  int64_t gap = 0;        // what its stride has beyond the extent of the dimensions within it
  int64_t direction = 1;  // -1, 0 or 1
};

/// Innermost first.
using Arrangement = std::vector<Dimension>;

Arrangement arrangement_of(const TensorSpec& spec) {
  const size_t rank = spec.shape.size();
  const auto stride = [&](size_t from_end) { return spec.strides[rank - from_end]; };
  const auto length = [&](size_t from_end) { return spec.shape[rank - from_end]; };

  // Dimensions whose strides say nothing of the order stay in their row-major places.
  Arrangement arrangement;
  std::vector<size_t> places;
  for (size_t from_end = 1; from_end <= rank; ++from_end) {
    const bool repeats = length(from_end) > 1 && stride(from_end) == 0;
    arrangement.push_back({.from_end = from_end, .direction = repeats ? 0 : 1});
    if (length(from_end) > 1 && !repeats) places.push_back(from_end);
  }
  std::vector<size_t> order = places;
  std::ranges::sort(order, {}, [&](size_t dim) { return std::pair(std::abs(stride(dim)), dim); });

  int64_t extent = 1;
  for (size_t step = 0; step < order.size(); ++step) {
    const size_t dim = order[step];
    arrangement[places[step] - 1] = {dim, std::abs(stride(dim)) - extent, stride(dim) < 0 ? -1 : 1};
    extent = std::abs(stride(dim)) * length(dim);
  }
  return arrangement;
}

/// Lengths from a search may multiply to more. No tensor that is so large is valid.
constexpr int64_t kVastExtent = int64_t{1} << 62;

/// Every stride but the innermost is rounded up to `multiple`.
void lay_out(TensorSpec& spec, const Arrangement& arrangement, int64_t multiple = 1) {
  const size_t rank = spec.shape.size();
  spec.strides.resize(rank);
  int64_t extent = 1;
  for (const Dimension& dimension : arrangement) {
    const size_t dim = rank - dimension.from_end;
    const int64_t step =
        base::round_up(std::max<int64_t>(1, extent + dimension.gap), extent > 1 ? multiple : 1);
    spec.strides[dim] = step * dimension.direction;
    if (dimension.direction == 0 || spec.shape[dim] <= 1) continue;
    extent = std::min(step, kVastExtent / spec.shape[dim]) * spec.shape[dim];
  }
}

int64_t elements_in_vector(const TensorSpec& spec) { return 128 / base::dtype_bits(spec.dtype); }

void apply(Twist twist, Arrangement& arrangement, int64_t vector) {
  const auto from_end = [&](size_t dim) -> Dimension& {
    return *std::ranges::find(arrangement, dim, &Dimension::from_end);
  };
  const size_t rank = arrangement.size();
  switch (twist) {
    case Twist::transposed:
      if (rank > 1) std::swap(arrangement[0].from_end, arrangement[1].from_end);
      break;
    case Twist::permuted:
      if (rank > 2) std::ranges::reverse(arrangement);
      break;
    case Twist::padded:
      if (rank > 1) arrangement[1].gap += 3;
      break;
    case Twist::widely_padded:
      for (size_t step = 1; step < rank; ++step) arrangement[step].gap += 3 * vector;
      break;
    case Twist::spaced: arrangement[0].gap += 1; break;
    case Twist::mirrored: from_end(1).direction *= -1; break;
    case Twist::flipped: from_end(rank).direction *= -1; break;
    case Twist::repeated_rows: from_end(rank).direction = 0; break;
    case Twist::repeated_columns: from_end(1).direction = 0; break;
    default: break;
  }
}

}  // namespace

TensorSpec reshaped(TensorSpec spec, std::span<const int64_t> shape) {
  if (std::ranges::equal(spec.shape, shape)) return spec;
  Arrangement arrangement = arrangement_of(spec);
  std::erase_if(arrangement, [&](const Dimension& dim) { return dim.from_end > shape.size(); });
  while (arrangement.size() < shape.size()) arrangement.push_back({arrangement.size() + 1});
  spec.shape.assign(shape.begin(), shape.end());
  lay_out(spec, arrangement);
  return spec;
}

TensorSpec twisted(TensorSpec spec, Twist twist) {
  if (spec.format != AICF_FORMAT_STRIDED) return spec;
  if (twist == Twist::shifted) {
    spec.offset = base::ceil_div(8, base::dtype_bits(spec.dtype));
  } else if (twist == Twist::shifted_vector) {
    spec.offset = elements_in_vector(spec);
  } else if (!spec.shape.empty()) {
    Arrangement arrangement = arrangement_of(spec);
    apply(twist, arrangement, elements_in_vector(spec));
    lay_out(spec, arrangement);
  }
  return spec;
}

TensorSpec shifted(TensorSpec spec, int64_t bytes) {
  const int bits = base::dtype_bits(spec.dtype);
  if (spec.format == AICF_FORMAT_STRIDED && 8 * bytes % bits == 0) spec.offset = 8 * bytes / bits;
  return spec;
}

TensorSpec ending_on_page(TensorSpec spec) {
  const formats::Storage storage = formats::storage_of(spec);
  const uint64_t reach = storage.bytes - storage.origin;
  return shifted(std::move(spec), static_cast<int64_t>((0 - reach) % AICF_MAX_ALIGNMENT));
}

TensorSpec narrowed(TensorSpec spec, size_t dim) {
  std::vector<int64_t> shape = spec.shape;
  if (dim < shape.size()) {
    shape[dim] = 1;
  } else if (!shape.empty()) {
    shape.erase(shape.begin());
  }
  return reshaped(std::move(spec), shape);
}

TensorSpec with_aligned_rows(TensorSpec spec) {
  if (spec.format != AICF_FORMAT_STRIDED) return spec;
  lay_out(spec, arrangement_of(spec), elements_in_vector(spec));
  return spec;
}

TensorSpec densified(TensorSpec spec) {
  spec.strides = formats::dense_strides(spec.shape);
  spec.offset = 0;
  return spec;
}

}  // namespace aicf::harness
