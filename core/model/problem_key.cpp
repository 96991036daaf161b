// A problem's key and class, as text. Tuning files store them, so their spelling is part of that
// format. Absent operands and default attributes are left out, so an op that grows keeps its keys.
#include <aicf/base/tensor.hpp>
#include <algorithm>
#include <numeric>
#include <utility>

#include "core/model/inference.hpp"
#include "core/model/problem.hpp"

namespace aicf::core {
namespace {

/// No load or store is wider, so a better alignment seldom changes which kernel wins.
constexpr uint32_t kClassAlignment = 16;

/// Strides in which those that mean nothing are what a row-major tensor would have.
std::vector<int64_t> canonical_strides(const TensorDesc& tensor) {
  std::vector<int64_t> strides(tensor.stride, tensor.stride + tensor.ndim);
  const bool empty = base::element_count(tensor) == 0;
  int64_t next = 1;
  for (size_t i = strides.size(); i-- > 0;) {
    if (tensor.shape[i] == 1 || empty) strides[i] = next;
    if (strides[i] != 0) next = std::abs(strides[i]) * std::max<int64_t>(tensor.shape[i], 1);
  }
  return strides;
}

/// "bf16[64,128]/128,1/256": dtype and shape, strides, alignment.
std::string exact_layout(const TensorDesc& tensor) {
  std::string text = describe_tensor(tensor.dtype, base::shape_of(tensor));
  char separator = '/';
  for (const int64_t stride : canonical_strides(tensor)) {
    text.append(1, std::exchange(separator, ',')).append(std::to_string(stride));
  }
  return text + "/" + std::to_string(tensor.alignment);
}

/// "bf16/1,0/16": dtype, dimensions from the largest stride to the smallest, alignment. A dimension
/// is marked with - if it runs backwards, and with * if it is broadcast.
std::string layout_class(const TensorDesc& tensor) {
  const std::vector<int64_t> strides = canonical_strides(tensor);
  std::vector<size_t> order(strides.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::sort(order, {}, [&](size_t i) { return std::pair(-std::abs(strides[i]), i); });
  std::string text(base::dtype_name(tensor.dtype));
  char separator = '/';
  for (const size_t i : order) {
    text += std::exchange(separator, ',');
    if (strides[i] <= 0) text += strides[i] == 0 ? '*' : '-';
    text += std::to_string(i);
  }
  return text + "/" + std::to_string(std::min(tensor.alignment, kClassAlignment));
}

std::string aligned_layout_class(const TensorDesc& tensor) {
  TensorDesc aligned = tensor;
  aligned.alignment = kClassAlignment;
  return layout_class(aligned);
}

std::string spell(const Problem& problem, std::string (*layout)(const TensorDesc&)) {
  const Op& op = problem.op();
  std::string text = op.name() + "@" + std::to_string(op.version());
  for (size_t slot = 0; slot < op.operand_count(); ++slot) {
    if (!problem.operand(slot)) continue;
    const TensorDesc tensor = formats::describe(*problem.operand(slot), nullptr, {});
    text.append(" ").append(op.operand(slot).name).append("=").append(layout(tensor));
    if (tensor.format != AICF_FORMAT_STRIDED) text += "%" + std::to_string(tensor.format);
    if ((problem.aliased_inputs() >> slot & 1) != 0) text += "/aliased";
  }
  for (const Op::Attribute& field : op.attributes()) {
    if (op.is_default(field, problem.attr())) continue;
    text.append(" ").append(field.descriptor->name).append("=");
    text +=
        field.read_at_launch ? "*" : formats::attribute_value(*field.descriptor, problem.attr());
  }
  return text;
}

}  // namespace

std::string Problem::key() const { return spell(*this, exact_layout); }

std::string Problem::class_key() const { return spell(*this, layout_class); }

std::string Problem::stand_in_class_key() const {
  return device().is_gpu() ? "" : spell(*this, aligned_layout_class);
}

}  // namespace aicf::core
