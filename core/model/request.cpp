#include "core/model/request.hpp"

#include <aicf/base/error.hpp>
#include <algorithm>

namespace aicf::core {

void refuse(const Op& op, std::string_view why) {
  throw base::Error(AICF_INVALID_ARGUMENT, op.name() + ": " + std::string(why));
}

bool RequestView::is_same_view(const TensorDesc& a, const TensorDesc& b) {
  if (a.data == nullptr || a.dtype != b.dtype || a.ndim != b.ndim || a.format != b.format) {
    return false;
  }
  for (int i = 0; i < a.ndim; ++i) {
    if (a.shape[i] != b.shape[i] || a.shape[i] == 0) return false;
    if (a.shape[i] != 1 && a.stride[i] != b.stride[i]) return false;
  }
  return true;
}

void RequestView::check_surplus(const TensorDesc* const* given, uint32_t count,
                                std::span<const AicfOperandDesc* const> operands) const {
  const std::string kind = count_ == 0 ? "input" : "output";
  if (given == nullptr) refuse(*op_, "the array of " + kind + "s is null");
  const auto is_absent = [](const TensorDesc* tensor) { return tensor == nullptr; };
  if (std::all_of(given + operands.size(), given + count, is_absent)) return;
  refuse(*op_, "it takes " + std::to_string(operands.size()) + " " + kind +
                   (operands.size() == 1 ? "" : "s") + ", not " + std::to_string(count));
}

void RequestView::check_attr_size() const {
  constexpr uint32_t kMaxAttrBytes = 1 << 16;
  const auto refuse_size = [&](const std::string& why) {
    refuse(*op_, "the attributes' struct_size of " + std::to_string(attr_size_) + why);
  };
  if (attr_size_ < sizeof(uint32_t) || attr_size_ > kMaxAttrBytes) {
    refuse_size(" cannot be right; start from the op's AICF_*_ATTR_INIT");
  }
  for (const Op::Attribute& field : op_->attributes()) {
    if (field.offset < attr_size_ && attr_size_ < field.offset + field.size) {
      refuse_size(std::string(" ends inside ") + field.descriptor->name);
    }
  }
  // A caller built for a later version may set an attribute that no variant here would heed.
  const auto* bytes = static_cast<const std::byte*>(request_->attr);
  const size_t known = std::max(op_->default_attr().size(), sizeof(uint32_t));
  for (size_t i = known; i < attr_size_; ++i) {
    if (bytes[i] == std::byte{0}) continue;
    refuse_size(" goes past the " + std::to_string(known) +
                " bytes that this version of the op has, and those further bytes are not zero");
  }
}

void RequestView::refuse_tensor(const TensorDesc& tensor, const AicfOperandDesc& operand) const {
  const std::string name = operand.name;
  if (tensor.struct_size < AICF_TENSOR_DESC_SIZE) {
    refuse(*op_, "the struct_size of " + name + " is " + std::to_string(tensor.struct_size) +
                     "; set it to AICF_TENSOR_DESC_SIZE");
  }
  if (tensor.ndim < 0) refuse(*op_, name + " has rank " + std::to_string(tensor.ndim));
  refuse(*op_, name + " has a null shape or stride");
}

}  // namespace aicf::core
