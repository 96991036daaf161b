#include "ops/contract.hpp"

#include <algorithm>

namespace aicf::ops {

std::string operand_text(const char* name, const TensorDesc& tensor) {
  return name + (" is " + sdk::tensor_text(tensor));
}

void require_float(const char* name, const TensorDesc& tensor) {
  if (sdk::is_float(tensor.dtype)) return;
  throw sdk::invalid(operand_text(name, tensor) + ", but must be f64, f32, f16 or bf16");
}

void require_enum(const char* name, int32_t value, int32_t last) {
  if (value >= 0 && value <= last) return;
  throw sdk::invalid(name + (" is " + std::to_string(value)) + ", but must be from 0 to " +
                     std::to_string(last));
}

std::optional<Shape> broadcast(std::span<const int64_t> a, std::span<const int64_t> b) {
  if (a.size() < b.size()) std::swap(a, b);
  Shape result(a.begin(), a.end());
  auto length = result.end() - static_cast<ptrdiff_t>(b.size());
  for (const int64_t other : b) {
    if (*length == 1 || (*length == AICF_UNKNOWN_LENGTH && other != 1)) *length = other;
    if (other != 1 && !sdk::lengths_match(*length, other)) return std::nullopt;
    ++length;
  }
  return result;
}

bool broadcasts_to(std::span<const int64_t> shape, std::span<const int64_t> target) {
  const auto fits = [](int64_t from, int64_t to) {
    return from == 1 || sdk::lengths_match(from, to);
  };
  return shape.size() <= target.size() &&
         std::equal(shape.rbegin(), shape.rend(), target.rbegin(), fits);
}

int resolve_axis(int64_t axis, const TensorDesc& x) {
  const int rank = std::max(x.ndim, 1);
  if (axis >= -rank && axis < rank) return static_cast<int>(axis < 0 ? axis + rank : axis);
  const std::string fault = axis == AICF_ABSENT
                                ? "it needs an axis"
                                : "axis " + std::to_string(axis) + " is out of range";
  throw sdk::invalid(fault + ": " + operand_text("x", x) + ", whose axes are " +
                     std::to_string(-rank) + " to " + std::to_string(rank - 1));
}

int64_t axis_length(const TensorDesc& x, int axis) { return x.ndim == 0 ? 1 : x.shape[axis]; }

Shape shape_without(const TensorDesc& x, int axis) {
  Shape shape(x.shape, x.shape + x.ndim);
  if (!shape.empty()) shape.erase(shape.begin() + axis);
  return shape;
}

void infer_row_map(const TensorDesc& x, int axis, double flops_per_element,
                   sdk::Inference& result) {
  const int64_t rows = sdk::length_product(shape_without(x, axis));
  const int64_t length = axis_length(x, axis);
  result.set_output(x.dtype, sdk::shape_of(x));
  result.set_sizes({rows, length});
  result.set_flops(flops_per_element, {rows, length});
}

}  // namespace aicf::ops
