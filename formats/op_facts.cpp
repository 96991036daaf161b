#include "formats/op_facts.hpp"

#include <aicf/base/signature.hpp>

#include "formats/error.hpp"

namespace aicf::formats {
namespace {

std::vector<const AicfOperandDesc*> operands_of(const AicfOpDesc& op, bool outputs) {
  std::vector<const AicfOperandDesc*> operands(op.operands, op.operands + op.num_operands);
  std::erase_if(operands, [&](const auto* one) { return (one->role == AICF_ROLE_OUT) != outputs; });
  return operands;
}

}  // namespace

std::vector<const AicfOperandDesc*> inputs_of(const AicfOpDesc& op) {
  return operands_of(op, false);
}
std::vector<const AicfOperandDesc*> outputs_of(const AicfOpDesc& op) {
  return operands_of(op, true);
}

std::shared_ptr<const base::Signature> signature_of(const AicfOpDesc& op) {
  if (op.signature == nullptr) return nullptr;
  auto signature = std::make_shared<const base::Signature>(
      within("its signature", [&] { return base::Signature::parse(op.signature); }));
  std::vector<const AicfOperandDesc*> operands = inputs_of(op);
  std::ranges::copy(outputs_of(op), std::back_inserter(operands));
  const auto same_operand = [](const auto& written, const AicfOperandDesc* operand) {
    return written.name == operand->name && written.role == operand->role &&
           written.flags == operand->flags;
  };
  const auto same_attribute = [](const auto& written, const AicfAttrDesc* field) {
    return written.name == field->name && written.type == field->type &&
           written.offset == field->offset;
  };
  if (!std::ranges::equal(signature->operands, operands, same_operand) ||
      !std::ranges::equal(signature->attributes, std::span(op.attrs, op.num_attrs),
                          same_attribute)) {
    reject("its signature and its descriptor differ in their operands or attributes");
  }
  return signature;
}

const AicfFormatDesc* find_format(const AicfOpDesc& op, size_t input, uint32_t id) {
  for (const AicfFormatDesc* format : std::span(op.formats, op.num_formats)) {
    if (format->id == id && format->input == input) return format;
  }
  return nullptr;
}

AicfDtype pairs_in_bytes(const AicfOpDesc& op, size_t input) {
  const auto signature = signature_of(op);
  return signature != nullptr ? signature->operands[input].pairs_in_bytes() : AICF_DTYPE_NONE;
}

}  // namespace aicf::formats
