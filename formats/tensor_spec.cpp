// A spec's layout in memory. Its syntax is in tensor_syntax.cpp.
#include "formats/tensor_spec.hpp"

#include <aicf/base/portable.hpp>
#include <aicf/base/tensor.hpp>
#include <algorithm>

#include "formats/error.hpp"

namespace aicf::formats {
namespace {

constexpr uint64_t kLargest = INT64_MAX;

/// a * b + c, for a `c` within 63 bits.
uint64_t multiply_add(uint64_t a, uint64_t b, uint64_t c) {
  if (b != 0 && a > (kLargest - c) / b) reject("its size overflows 64 bits");
  return a * b + c;
}

uint64_t magnitude(int64_t value) {
  return value < 0 ? 0 - static_cast<uint64_t>(value) : static_cast<uint64_t>(value);
}

uint64_t bytes_of(uint64_t elements, AicfDtype dtype) {
  const uint64_t bits = base::dtype_bits(dtype);
  return multiply_add(elements / 8, bits, base::ceil_div(elements % 8 * bits, 8U));
}

bool is_empty(const TensorSpec& spec) { return std::ranges::count(spec.shape, 0) != 0; }

/// The strides, with dense ones wherever no step is ever taken.
std::vector<int64_t> canonical_strides(const TensorSpec& spec) {
  std::vector<int64_t> strides = dense_strides(spec.shape);
  if (is_empty(spec)) return strides;
  for (size_t i = 0; i < strides.size(); ++i) {
    if (spec.shape[i] != 1) strides[i] = spec.strides[i];
  }
  return strides;
}

}  // namespace

std::vector<int64_t> dense_strides(std::span<const int64_t> shape) {
  std::vector<int64_t> strides(shape.size());
  uint64_t stride = 1;  // unsigned, so that a shape which storage_of refuses merely wraps
  for (size_t i = shape.size(); i-- > 0;) {
    strides[i] = static_cast<int64_t>(stride);
    stride *= std::max<int64_t>(shape[i], 1);
  }
  return strides;
}

TensorSpec dense_spec(AicfDtype dtype, std::span<const int64_t> shape) {
  return {.dtype = dtype, .shape = {shape.begin(), shape.end()}, .strides = dense_strides(shape)};
}

TensorSpec reinterpreted(TensorSpec spec, AicfDtype dtype) {
  if (dtype == AICF_DTYPE_NONE || dtype == spec.dtype) return spec;
  if (base::dtype_bits(dtype) == 4 && spec.dtype == AICF_U8) {
    if (spec.shape.empty() || spec.strides != dense_strides(spec.shape)) {
      reject("pairs of {} lie along the last dimension of an array in C order",
             base::dtype_name(dtype));
    }
    storage_of(dense_spec(AICF_U16, spec.shape));  // so that doubling cannot overflow
    spec.shape.back() *= 2;
    return dense_spec(dtype, spec.shape);
  }
  const bool holds_bits =
      dtype == AICF_BF16 ? spec.dtype == AICF_U16 || spec.dtype == AICF_I16
                         : base::is_fp8(dtype) && (spec.dtype == AICF_U8 || spec.dtype == AICF_I8);
  if (!holds_bits) {
    reject("it holds {}, not {}; a type in front names raw bits, and converts nothing",
           base::dtype_name(spec.dtype), base::dtype_name(dtype));
  }
  spec.dtype = dtype;
  return spec;
}

TensorSpec spec_of(const TensorDesc& tensor) {
  TensorSpec spec{.dtype = tensor.dtype,
                  .shape = {tensor.shape, tensor.shape + tensor.ndim},
                  .strides = {tensor.stride, tensor.stride + tensor.ndim},
                  .format = tensor.format};
  spec.strides = canonical_strides(spec);
  if (const int bits = base::dtype_bits(tensor.dtype)) {
    spec.offset = tensor.alignment % AICF_MAX_ALIGNMENT * 8 / bits;
  }
  return spec;
}

Storage storage_of(const TensorSpec& spec) {
  uint64_t count = 1;
  uint64_t before = 0;  // elements that lie below and above element (0, 0, ...)
  uint64_t after = 0;
  for (size_t i = 0; i < spec.shape.size(); ++i) {
    if (spec.shape[i] < 0) reject("the length {} is negative", spec.shape[i]);
    const uint64_t length = std::max<int64_t>(spec.shape[i], 1);
    count = multiply_add(count, length, 0);
    uint64_t& side = spec.strides[i] < 0 ? before : after;
    side = multiply_add(length - 1, magnitude(spec.strides[i]), side);
  }
  bytes_of(count, spec.dtype);  // an output of this shape must be possible too
  if (spec.offset < 0) reject("the offset {} is negative", spec.offset);
  if (base::dtype_bits(spec.dtype) == 4 && spec.offset % 2 != 0) {
    reject("the offset {} is in the middle of a byte", spec.offset);
  }

  const uint64_t offset = bytes_of(spec.offset, spec.dtype);
  if (is_empty(spec)) return {.bytes = offset, .origin = offset};
  const uint64_t below = bytes_of(before, spec.dtype);
  const uint64_t blocks = base::ceil_div(below - std::min(below, offset), 0U + AICF_MAX_ALIGNMENT);
  const uint64_t origin = multiply_add(blocks, AICF_MAX_ALIGNMENT, offset);
  return {.bytes = multiply_add(bytes_of(after + 1, spec.dtype), 1, origin), .origin = origin};
}

TensorDesc describe(const TensorSpec& spec, void* data, AicfDevice device) {
  static constexpr int64_t kNoDimensions = 0;
  const auto bits = static_cast<uint64_t>(spec.offset) * base::dtype_bits(spec.dtype);
  const uint32_t address = bits / 8 % AICF_MAX_ALIGNMENT + AICF_MAX_ALIGNMENT;
  return {.struct_size = AICF_TENSOR_DESC_SIZE,
          .dtype = spec.dtype,
          .data = data,
          .shape = spec.shape.empty() ? &kNoDimensions : spec.shape.data(),
          .stride = spec.strides.empty() ? &kNoDimensions : spec.strides.data(),
          .device = device,
          .ndim = static_cast<int32_t>(spec.shape.size()),
          .format = spec.format,
          .contiguous = canonical_strides(spec) == dense_strides(spec.shape) ? 1U : 0U,
          .alignment = address & (0 - address)};
}

void transpose(TensorSpec& spec) {
  if (spec.shape.size() < 2) reject(".T needs two dimensions, but it has {}", spec.shape.size());
  std::iter_swap(spec.shape.end() - 1, spec.shape.end() - 2);
  std::iter_swap(spec.strides.end() - 1, spec.strides.end() - 2);
}

}  // namespace aicf::formats
