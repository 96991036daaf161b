// Rules of shapes and dtypes that several ops share. Any length may be AICF_UNKNOWN_LENGTH, and a
// broken rule throws INVALID_ARGUMENT.
#pragma once

#include <aicf/sdk/op.hpp>
#include <optional>
#include <span>
#include <string>
#include <vector>

namespace aicf::ops {

using Shape = std::vector<int64_t>;

/// "a is bf16[64,128]", for messages.
std::string operand_text(const char* name, const TensorDesc& tensor);

void require_float(const char* name, const TensorDesc& tensor);

/// Requires `value` to be from 0 to `last`.
void require_enum(const char* name, int32_t value, int32_t last);

/// The shape to which both broadcast, if there is one.
std::optional<Shape> broadcast(std::span<const int64_t> a, std::span<const int64_t> b);

/// Whether `shape` can be broadcast to `target` without changing it.
bool broadcasts_to(std::span<const int64_t> shape, std::span<const int64_t> target);

/// An axis of x as an index from the front. As in PyTorch, a scalar has the axes 0 and -1.
int resolve_axis(int64_t axis, const TensorDesc& x);

/// The length of a resolved axis, and the shape without it.
int64_t axis_length(const TensorDesc& x, int axis);
Shape shape_without(const TensorDesc& x, int axis);

/// The answers of `infer` for an op that maps each row along `axis` to one of the same length.
void infer_row_map(const TensorDesc& x, int axis, double flops_per_element, sdk::Inference& result);

}  // namespace aicf::ops
