#include "core/model/op.hpp"

#include <algorithm>
#include <cstring>

#include "formats/attributes.hpp"

namespace aicf::core {
namespace {

bool same_name(const char* a, const char* b) { return std::strcmp(a, b) == 0; }

bool same_operand(const AicfOperandDesc* a, const AicfOperandDesc* b) {
  return same_name(a->name, b->name) && a->role == b->role && a->flags == b->flags;
}

bool same_size(const AicfSizeDesc* a, const AicfSizeDesc* b) {
  return same_name(a->name, b->name) && a->flags == b->flags;
}

bool extends_attribute(const Op::Attribute& newer, const Op::Attribute& older) {
  const AicfAttrDesc& a = *newer.descriptor;
  const AicfAttrDesc& b = *older.descriptor;
  return same_name(a.name, b.name) && a.type == b.type && a.offset == b.offset &&
         a.flags == b.flags && a.num_enum_names >= b.num_enum_names &&
         std::equal(b.enum_names, b.enum_names + b.num_enum_names, a.enum_names, same_name);
}

}  // namespace

Op::Op(const AicfOpDesc& descriptor, std::shared_ptr<const loader::Plugin> plugin)
    : descriptor_(&descriptor),
      plugin_(std::move(plugin)),
      name_(descriptor.name),
      version_(std::max(descriptor.version, 1U)) {
  for (const AicfOperandDesc* operand : std::span(descriptor.operands, descriptor.num_operands)) {
    (operand->role == AICF_ROLE_OUT ? outputs_ : inputs_).push_back(operand);
  }
  for (const AicfAttrDesc* field : std::span(descriptor.attrs, descriptor.num_attrs)) {
    const bool run_time = (field->flags & AICF_ATTR_RUNTIME) != 0;
    attributes_.push_back({field, field->offset,
                           static_cast<uint32_t>(formats::attribute_size(field->type)),
                           run_time && field->type != AICF_ATTR_ENUM});
    if (attributes_.back().read_at_launch) ++run_time_attribute_count_;
  }
  if (descriptor.default_attr != nullptr) {
    default_attr_ = {static_cast<const std::byte*>(descriptor.default_attr),
                     struct_size_of(descriptor.default_attr)};
  }
}

const base::Signature* Op::signature() const {
  std::call_once(signature_is_read_, [&] { signature_ = formats::signature_of(*descriptor_); });
  return signature_.get();
}

bool Op::is_default(const Attribute& field, const void* attr) const {
  return field.equal(static_cast<const std::byte*>(attr) + field.offset,
                     &default_attr_[field.offset]);
}

bool Op::extends(const Op& other) const {
  if (version_ != other.version_ || inputs_.size() < other.inputs_.size() ||
      attributes_.size() < other.attributes_.size()) {
    return false;
  }
  const auto is_optional = [](const AicfOperandDesc* input) {
    return (input->flags & AICF_OPERAND_OPTIONAL) != 0;
  };
  const auto same_attribute = [&](const Attribute& newer, const Attribute& older) {
    return extends_attribute(newer, older) && is_default(newer, other.default_attr_.data());
  };
  return std::ranges::equal(inputs().first(other.inputs_.size()), other.inputs_, same_operand) &&
         std::ranges::all_of(inputs().subspan(other.inputs_.size()), is_optional) &&
         std::ranges::equal(outputs_, other.outputs_, same_operand) &&
         std::ranges::equal(sizes(), other.sizes(), same_size) &&
         std::ranges::equal(attributes().first(other.attributes_.size()), other.attributes_,
                            same_attribute);
}

}  // namespace aicf::core
