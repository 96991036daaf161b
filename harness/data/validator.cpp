#include "harness/data/validator.hpp"

#include <aicf/base/text.hpp>

#include "harness/data/op_work.hpp"

namespace aicf::harness {

const base::ScriptServices* script_of(const core::Op& op) {
  return op.plugin() != nullptr ? op.plugin()->script() : nullptr;
}

std::optional<Validator> Validator::of(const core::Op& op) {
  const base::ScriptServices* script = script_of(op);
  if (script == nullptr || !script->has_validator(&op.descriptor())) return std::nullopt;
  return Validator(*script);
}

std::optional<std::string> Validator::objection(const HostData& inputs,
                                                std::span<const TensorDesc> results) const {
  const AicfOpDesc& op = inputs.layout().op();
  const Binding binding = inputs.binding();
  Message message;
  const AicfCall call = message.attach(binding.call());
  std::vector<const TensorDesc*> pointers;
  for (const TensorDesc& result : results) pointers.push_back(&result);
  const OpWork work(op, "validator");
  const Status status = script_->validate(&op, &call, pointers.data());
  if (status == AICF_OK) return std::nullopt;
  if (status == AICF_INVALID_ARGUMENT) return "the validator refuses its results: " + message.str();
  throw base::Error(AICF_ERROR,
                    base::cat("the validator of ", op.name, " failed: ", message.str()));
}

}  // namespace aicf::harness
