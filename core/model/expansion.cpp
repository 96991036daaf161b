#include "core/model/expansion.hpp"

#include <algorithm>

#include "formats/error.hpp"
#include "formats/op_facts.hpp"
#include "loader/steps.hpp"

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

uint64_t absent_inputs(const AicfCall& call) {
  uint64_t absent = 0;
  for (uint32_t input = 0; input < call.num_inputs; ++input) {
    if (call.inputs[input] == nullptr) absent |= uint64_t{1} << input;
  }
  return absent;
}

/// The last step overwrites an aliased input, which all others have read by then.
void share_output(const Step& last, const AicfCall& call, formats::BoundProblem& bound) {
  if (call.num_outputs != 1 || last.outputs[0] != call.num_inputs) {
    formats::reject("runs in place only if its last step gives the only output");
  }
  std::string& first = bound.outputs[0]->same_as;
  for (size_t slot = 0; slot < last.inputs.size(); ++slot) {
    const auto& argument = last.inputs[slot];
    if (!argument || argument->value >= call.num_inputs) continue;
    if ((call.aliased_inputs >> argument->value & 1) == 0) continue;
    if (argument->transposed) formats::reject("cannot overwrite an input that it transposes");
    bound.inputs[slot]->same_as = first;
    if (first.empty()) first = bound.inputs[slot]->name;
  }
}

}  // namespace

Expansion::Expansion(const Op& fused, const AicfCall& call, const Device& device)
    : decomposition(formats::decomposition_of(
          fused.descriptor(), loader::ops_for_steps(fused.plugin().get()), absent_inputs(call))),
      values(decomposition.value_count) {
  for (size_t slot = 0; slot < call.num_inputs + call.num_outputs; ++slot) {
    const TensorDesc* tensor =
        slot < call.num_inputs ? call.inputs[slot] : call.outputs[slot - call.num_inputs];
    if (tensor != nullptr) values[slot] = formats::spec_of(*tensor);
  }
  for (const Step& step : decomposition.steps) {
    const bool is_builtin = std::ranges::count(ops::builtin_ops(), step.op) != 0;
    const auto op = std::make_shared<Op>(*step.op, is_builtin ? nullptr : fused.plugin());
    formats::BoundProblem bound{
        {}, {values[step.outputs[0]]}, step_attributes(step, fused.descriptor(), call.attr)};
    for (const auto& argument : step.inputs) {
      auto& spec = bound.inputs.emplace_back(argument ? values[argument->value] : std::nullopt);
      if (!spec) continue;
      spec->name = op->inputs()[bound.inputs.size() - 1]->name;
      if (!argument->transposed) continue;
      if (spec->format != AICF_FORMAT_STRIDED) formats::reject("cannot transpose a packed input");
      formats::transpose(*spec);
    }
    if (call.aliased_inputs != 0 && &step == &decomposition.steps.back()) {
      share_output(step, call, bound);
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
