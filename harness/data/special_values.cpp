#include "harness/data/special_values.hpp"

#include <aicf/base/portable.hpp>
#include <aicf/base/tensor.hpp>
#include <algorithm>
#include <cmath>

namespace aicf::harness {
namespace {

constexpr double kInfinity = std::numeric_limits<double>::infinity();

void sprinkle(const TensorDesc& tensor, base::Random& random) {
  const int64_t count = base::element_count(tensor);
  for (const double value : {0.0, -0.0, kInfinity, -kInfinity, std::nan("")}) {
    // Some are left out, or one NaN would hide all the others from a reduction.
    if (!random.one_in(3)) base::store(tensor, random.below(count), value);
  }
}

/// Masks the start of one row, the end of another and the whole of a third.
void mask(const TensorDesc& tensor, double value, base::Random& random) {
  const int64_t length = base::broadcast_length(tensor, 1);
  const int64_t rows = base::element_count(tensor) / length;
  const int64_t first_row = random.below(rows);
  const std::array<std::pair<int64_t, int64_t>, 3> runs{
      {{0, length - 1 - random.below(base::ceil_div(length, 4))},
       {1 + random.below(length), length},
       {0, length}}};
  for (int64_t run = 0; run < std::min<int64_t>(rows, runs.size()); ++run) {
    for (int64_t column = runs[run].first; column < runs[run].second; ++column) {
      base::store(tensor, (first_row + run) % rows * length + column, value);
    }
  }
}

/// One to a row, in half of the rows at most. Dropping the low bits of the first payload leaves an
/// infinity, and rounding the second up carries into the sign.
void add_nans(const TensorDesc& tensor, base::Random& random) {
  const size_t size = base::dtype_size(tensor.dtype);
  const uint64_t sign = uint64_t{1} << (8 * size - 1);
  uint64_t infinity = 0;
  base::store_element(tensor.dtype, &infinity, 0, kInfinity);  // all ones in f8e4m3, its only NaN
  const uint64_t quiet = (infinity & (0 - infinity)) >> 1;
  const std::array payloads{infinity | 1, sign - 1, infinity | quiet};

  const int64_t length = base::broadcast_length(tensor, 1);
  const int64_t rows = base::element_count(tensor) / length;
  const int64_t count = std::min<int64_t>(base::ceil_div(rows, 2), 9);
  const int64_t turn = random.below(3);
  for (int64_t index = 0; index < count; ++index) {
    const std::array columns{int64_t{0}, length - 1, random.below(length)};
    const int64_t position = index * (rows / count) * length + columns[(turn + index) % 3];
    const uint64_t bits = payloads[(turn + index + index / 3) % 3] | (random.one_in(3) ? sign : 0);
    const int64_t offset = base::offset_of(tensor, base::shape_of(tensor), position);
    std::memcpy(static_cast<std::byte*>(tensor.data) + offset * static_cast<int64_t>(size), &bits,
                size);
  }
}

/// Gives each of `values` a row or a column to itself, as far as there are enough.
void flatten(const TensorDesc& tensor, std::initializer_list<double> values, base::Random& random) {
  const int64_t length = base::broadcast_length(tensor, 1);
  const int64_t rows = base::element_count(tensor) / length;
  const bool columns = rows > 1 && random.one_in(3);
  int64_t line = random.below(columns ? length : rows);
  const size_t turn = random.below(values.size());
  for (size_t index = 0; index < values.size(); ++index, ++line) {
    for (int64_t step = 0; step < (columns ? rows : length); ++step) {
      base::store(tensor, columns ? step * length + line % length : line % rows * length + step,
                  std::data(values)[(turn + index) % values.size()]);
    }
  }
}

/// Half of the elements are spared, so that two such operands do not hide each other.
void spoil(const TensorDesc& tensor, base::Random& random) {
  for (int64_t position = base::element_count(tensor); position-- > 0;) {
    if (random.one_in(2)) base::store(tensor, position, std::nan(""));
  }
}

}  // namespace

bool add_special_values(const TensorDesc& tensor, const AicfOperandDesc& operand, DataKind kind,
                        base::Random& random) {
  if (!is_real(tensor.dtype) || base::element_count(tensor) == 0) return false;
  const double largest = largest_finite(tensor.dtype);
  switch (kind) {
    case DataKind::special: sprinkle(tensor, random); return true;
    case DataKind::masked: mask(tensor, -kInfinity, random); return true;
    case DataKind::lowest: mask(tensor, -largest, random); return true;
    case DataKind::nans: add_nans(tensor, random); return true;
    case DataKind::flat: flatten(tensor, {0, 0.7, -1}, random); return true;
    case DataKind::distant:
      flatten(tensor, {-384, largest / 4, -largest / 4, kInfinity, -kInfinity}, random);
      return true;
    case DataKind::unread:
      if ((operand.flags & AICF_OPERAND_OPTIONAL) == 0) return false;
      spoil(tensor, random);
      return true;
    default: return false;
  }
}

}  // namespace aicf::harness
