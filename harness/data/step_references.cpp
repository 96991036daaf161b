#include "harness/data/step_references.hpp"

#include <aicf/base/error.hpp>
#include <aicf/base/portable.hpp>
#include <aicf/base/tensor.hpp>
#include <algorithm>

#include "platform/parallel.hpp"

namespace aicf::harness {
namespace {

constexpr double kLeastWorkPerElement = 32;
constexpr double kLeastWorkPerThread = 0x1p18;

/// With dense outputs of their own, since later steps may read them.
core::Expansion expansion_of(const core::Op& op, AicfCall call) {
  std::vector<formats::TensorSpec> specs(call.num_outputs);
  std::vector<TensorDesc> tensors(call.num_outputs);
  std::vector<const TensorDesc*> outputs;
  for (size_t i = 0; i < call.num_outputs; ++i) {
    specs[i] = formats::dense_spec(call.outputs[i]->dtype, base::shape_of(*call.outputs[i]));
    outputs.push_back(&(tensors[i] = formats::describe(specs[i], nullptr, {})));
  }
  call.outputs = outputs.data();
  call.aliased_inputs = 0;
  return {op, call, core::Device::cpu()};
}

double elements_of(const formats::TensorSpec& spec) {
  return static_cast<double>(base::element_count(formats::describe(spec, nullptr, {})));
}

uint32_t index_of(const AicfOperandDesc* operand, std::span<const AicfOperandDesc* const> list) {
  return static_cast<uint32_t>(std::ranges::find(list, operand) - list.begin());
}

uint32_t operand_in_slot(const core::Op& op, size_t slot) {
  return index_of(&op.operand(slot), {op.descriptor().operands, op.descriptor().num_operands});
}

}  // namespace

StepReferences::StepReferences(const core::Op& op, const AicfCall& call, AicfPrecision precision,
                               size_t threads)
    : op_(&op),
      attr_(call.attr),
      precision_(precision),
      threads_(threads),
      expansion_(expansion_of(op, call)),
      storage_(expansion_.problems.size()),
      data_(expansion_.values.size()) {
  for (size_t input = 0; input < call.num_inputs; ++input) {
    if (call.inputs[input] != nullptr) data_[input] = call.inputs[input]->data;
  }
}

StepReferences::Question StepReferences::source_of(uint32_t operand) const {
  const AicfOperandDesc* wanted = op_->descriptor().operands[operand];
  if (wanted->role == AICF_ROLE_IN_OUT) {
    const auto slot =
        expansion_.decomposition.steps.back().slot_that_updates(index_of(wanted, op_->inputs()));
    return {expansion_.problems.size() - 1,
            operand_in_slot(expansion_.problems.back().op(), *slot)};
  }
  size_t step = 0;
  while (value_of(step) != op_->inputs().size() + index_of(wanted, op_->outputs())) ++step;
  return output_of(step);
}

StepReferences::Question StepReferences::output_of(size_t step) const {
  const core::Op& op = expansion_.problems[step].op();
  return {step, operand_in_slot(op, op.inputs().size())};
}

bool StepReferences::reads(size_t step, size_t earlier) const {
  return std::ranges::any_of(expansion_.decomposition.steps[step].inputs, [&](const auto& input) {
    return input && input->value == value_of(earlier);
  });
}

TensorDesc StepReferences::result(size_t step) {
  const formats::TensorSpec& spec = *expansion_.values[value_of(step)];
  storage_[step].resize(formats::storage_of(spec).bytes);
  data_[value_of(step)] = storage_[step].data();
  return formats::describe(spec, storage_[step].data(), {});
}

double StepReferences::work_per_element(size_t step) const {
  const double elements = std::max(elements_of(*expansion_.values[value_of(step)]), 1.0);
  return kLeastWorkPerElement + expansion_.problems[step].flops() / 2 / elements;
}

double StepReferences::work() const {
  double work = 0;
  for (size_t step = 0; step < expansion_.problems.size(); ++step) {
    work += elements_of(*expansion_.values[value_of(step)]) * work_per_element(step);
  }
  return work;
}

StepReferences::Answers StepReferences::ask(const Question& question) const {
  const size_t count = question.positions.size();
  Answers answers{std::vector<double>(count), std::vector<double>(count, -1)};
  const core::Problem& problem = expansion_.problems[question.step];
  const size_t share =
      std::max(base::ceil_div(count, threads_),
               1 + static_cast<size_t>(kLeastWorkPerThread / work_per_element(question.step)));
  const size_t pieces = base::ceil_div(count, share);
  platform::parallel_for(pieces, std::min(pieces, threads_), [&](size_t piece) {
    core::CallFrame frame(problem);
    formats::Attributes attributes;
    expansion_.bind(question.step, data_, attr_, frame, attributes);
    frame.output(0).data = nullptr;
    const size_t first = piece * share;
    const AicfReferenceQuery query{AICF_REFERENCE_QUERY_SIZE,
                                   question.operand,
                                   std::min(share, count - first),
                                   &question.positions[first],
                                   &answers.values[first],
                                   &answers.bounds[first],
                                   precision_};
    const AicfOpDesc& op = problem.op().descriptor();
    if (op.reference(op.user_data, &frame.call(), &query) != AICF_OK) {
      throw base::Error(AICF_ERROR, frame.take_message());
    }
  });
  return answers;
}

}  // namespace aicf::harness
