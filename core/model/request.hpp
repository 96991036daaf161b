// A caller's request, made safe to read.
#pragma once

#include <aicf/aicf.h>

#include <array>
#include <cstddef>
#include <span>
#include <string_view>

#include "core/model/op.hpp"

namespace aicf::core {

/// Throws INVALID_ARGUMENT with the op's name in front.
[[noreturn]] void refuse(const Op& op, std::string_view why);

/// The largest power of two, up to AICF_MAX_ALIGNMENT, that divides an address.
inline uint32_t alignment_of(const void* data) {
  const uintptr_t address = reinterpret_cast<uintptr_t>(data) | AICF_MAX_ALIGNMENT;
  return static_cast<uint32_t>(address & (0 - address));
}

inline uint64_t constant_inputs_of(const AicfRequest& request) {
  return AICF_HAS_FIELD(AicfRequest, &request, constant_inputs) ? request.constant_inputs : 0;
}

/// Checks that each pointer in the request can be followed. Whether
/// its values make sense is for Problem to say, once for each problem.
class RequestView {
 public:
  enum class Outputs { kRequired, kIgnored };

  /// The request's own struct_size has been checked. Throws INVALID_ARGUMENT.
  RequestView(const Op& op, const AicfRequest& request, Outputs outputs = Outputs::kRequired)
      : op_(&op), request_(&request) {
    gather(request.inputs, request.num_inputs, op.inputs());
    if (outputs == Outputs::kRequired) gather(request.outputs, request.num_outputs, op.outputs());
    if (request.attr != nullptr) {
      attr_size_ = struct_size_of(request.attr);
      if (attr_size_ != op.default_attr().size()) check_attr_size();
    }
  }

  [[nodiscard]] const Op& op() const { return *op_; }

  /// One for each of the op's inputs and then each of its outputs; null where it is absent.
  [[nodiscard]] std::span<const TensorDesc* const> tensors() const {
    return {tensors_.data(), count_};
  }
  [[nodiscard]] const void* attr() const { return request_->attr; }
  [[nodiscard]] uint64_t constant_inputs() const { return constant_inputs_of(*request_); }
  [[nodiscard]] size_t total_rank() const { return total_rank_; }

  /// The index of the output of which input `slot` is the very same view, or -1.
  [[nodiscard]] int aliased_output(size_t slot) const {
    const TensorDesc& input = *tensors_[slot];
    for (size_t i = op_->inputs().size(); i < count_; ++i) {
      if (tensors_[i] != nullptr && tensors_[i]->data == input.data &&
          is_same_view(input, *tensors_[i])) {
        return static_cast<int>(i - op_->inputs().size());
      }
    }
    return -1;
  }

  [[nodiscard]] const std::byte* value_of(const Op::Attribute& field) const {
    return op_->value_of(field, request_->attr);
  }

 private:
  void gather(const TensorDesc* const* given, uint32_t count,
              std::span<const AicfOperandDesc* const> operands) {
    if (count > operands.size() || (given == nullptr && count != 0)) {
      check_surplus(given, count, operands);
    }
    for (size_t i = 0; i < operands.size(); ++i) {
      const TensorDesc* tensor = tensors_[count_++] = i < count ? given[i] : nullptr;
      if (tensor == nullptr) continue;
      if (tensor->struct_size < AICF_TENSOR_DESC_SIZE || tensor->ndim < 0 ||
          (tensor->ndim > 0 && (tensor->shape == nullptr || tensor->stride == nullptr))) {
        refuse_tensor(*tensor, *operands[i]);
      }
      total_rank_ += static_cast<size_t>(tensor->ndim);
    }
  }

  static bool is_same_view(const TensorDesc& a, const TensorDesc& b);
  void check_surplus(const TensorDesc* const* given, uint32_t count,
                     std::span<const AicfOperandDesc* const> operands) const;
  void check_attr_size() const;
  [[noreturn]] void refuse_tensor(const TensorDesc& tensor, const AicfOperandDesc& operand) const;

  const Op* op_;
  const AicfRequest* request_;
  size_t count_ = 0;
  size_t total_rank_ = 0;
  uint32_t attr_size_ = 0;
  std::array<const TensorDesc*, kMaxOperands> tensors_;
};

}  // namespace aicf::core
