#include "core/model/expansion.hpp"

#include "formats/op_facts.hpp"
#include "ops/builtin.hpp"

namespace aicf::core {
namespace {

using Step = formats::Decomposition::Step;

bool is_read_at_launch(const AicfAttrDesc& field) {
  return (field.flags & AICF_ATTR_RUNTIME) != 0 && field.type == AICF_ATTR_FLOAT;
}

formats::Attributes step_attributes(const Step& step, const AicfOpDesc& fused, const void* attr) {
  formats::Attributes attributes = step.attributes;
  for (const auto& [from, to] : step.links) {
    std::string value = formats::attribute_value(*from, attr);
    // Later launches bring other values, so the step's plan must not be one for its default alone.
    if (is_read_at_launch(*from) && value != formats::attribute_value(*from, fused.default_attr) &&
        value == formats::attribute_value(*to, step.op->default_attr)) {
      value = value == "2" ? "3" : "2";
    }
    formats::set_attribute(*to, attributes.data(), value);
  }
  return attributes;
}

}  // namespace

Expansion::Expansion(const AicfOpDesc& fused, const AicfCall& call, const Device& device)
    : decomposition(formats::decomposition_of(fused, ops::builtin_ops())),
      values(decomposition.value_count) {
  for (size_t slot = 0; slot < call.num_inputs + call.num_outputs; ++slot) {
    const TensorDesc* tensor =
        slot < call.num_inputs ? call.inputs[slot] : call.outputs[slot - call.num_inputs];
    if (tensor != nullptr) values[slot] = formats::spec_of(*tensor);
  }
  for (const Step& step : decomposition.steps) {
    const auto op = std::make_shared<Op>(*step.op, nullptr);
    formats::BoundProblem bound{
        {}, {values[step.outputs[0]]}, step_attributes(step, fused, call.attr)};
    for (const auto& argument : step.inputs) {
      auto& spec = bound.inputs.emplace_back(argument ? values[argument->value] : std::nullopt);
      if (!spec) continue;
      spec->name = op->inputs()[bound.inputs.size() - 1]->name;
      if (argument->transposed) formats::transpose(*spec);
    }
    values[step.outputs[0]] = problems.emplace_back(op, std::move(bound), device).outputs()[0];
  }
}

void Expansion::bind(size_t index, std::span<void* const> data, const void* fused_attr,
                     CallFrame& frame, formats::Attributes& attributes) const {
  const Step& step = decomposition.steps[index];
  for (size_t slot = 0; slot < step.inputs.size(); ++slot) {
    if (step.inputs[slot]) frame.input(slot).data = data[step.inputs[slot]->value];
  }
  frame.output(0).data = data[step.outputs[0]];
  attributes = problems[index].bound().attributes;
  for (const auto& [from, to] : step.links) {
    if (!is_read_at_launch(*from)) continue;
    std::memcpy(static_cast<std::byte*>(attributes.data()) + to->offset,
                static_cast<const std::byte*>(fused_attr) + from->offset, sizeof(double));
  }
  frame.call().attr = attributes.data();
}

}  // namespace aicf::core
