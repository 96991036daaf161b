// Between a ProblemSpec and the slots of an op.
#include <aicf/base/tensor.hpp>
#include <algorithm>

#include "formats/error.hpp"
#include "formats/names.hpp"
#include "formats/npy.hpp"
#include "formats/op_facts.hpp"
#include "formats/problem_spec.hpp"
#include "formats/tensor_file.hpp"
#include "formats/text.hpp"

namespace aicf::formats {
namespace {

/// One of an op's operands, and its place in a BoundProblem.
struct Slot {
  std::string name;
  bool is_output;
  bool is_optional;
  size_t index;

  [[nodiscard]] bool positional() const { return !is_output && !is_optional; }
  [[nodiscard]] auto& in(auto& problem) const {
    return is_output ? problem.outputs[index] : problem.inputs[index];
  }
};

/// The inputs, then the outputs.
std::vector<Slot> slots_of(const AicfOpDesc& op) {
  std::vector<Slot> slots;
  for (const bool outputs : {false, true}) {
    size_t index = 0;
    for (const AicfOperandDesc* operand : std::span(op.operands, op.num_operands)) {
      if ((operand->role == AICF_ROLE_OUT) != outputs) continue;
      const bool optional = (operand->flags & AICF_OPERAND_OPTIONAL) != 0;
      slots.push_back({operand->name, outputs, optional, index++});
    }
  }
  return slots;
}

BoundProblem empty_problem(std::span<const Slot> slots, Attributes attributes) {
  BoundProblem problem{.inputs = {}, .outputs = {}, .attributes = std::move(attributes)};
  for (const Slot& slot : slots) (slot.is_output ? problem.outputs : problem.inputs).emplace_back();
  return problem;
}

/// "gemm takes: a b [c=...] [bias=...]"
std::string usage(const AicfOpDesc& op, std::span<const Slot> slots) {
  std::string text = fmt::format("{} takes:", op.name);
  for (const Slot& slot : slots) {
    if (!slot.is_output) text += slot.is_optional ? " [" + slot.name + "=...]" : " " + slot.name;
  }
  return text;
}

const Slot& find_slot(const AicfOpDesc& op, std::span<const Slot> slots, const std::string& name) {
  std::vector<std::string> names;
  for (const Slot& slot : slots) {
    if (slot.name == name) return slot;
    names.push_back(slot.name);
  }
  reject("{} has no operand {}{}", op.name, base::quote(name), base::suggestion(name, names));
}

void place_operands(const ProblemSpec& spec, const AicfOpDesc& op, std::span<const Slot> slots,
                    BoundProblem& problem) {
  for (const TensorSpec& operand : spec.operands) {
    if (operand.name.empty()) continue;
    std::optional<TensorSpec>& place = find_slot(op, slots, operand.name).in(problem);
    if (place) reject("operand {} of {} is given twice", base::quote(operand.name), op.name);
    place = operand;
  }
  const auto is_open = [&](const Slot& slot) { return slot.positional() && !slot.in(problem); };
  for (const TensorSpec& operand : spec.operands) {
    if (!operand.name.empty()) continue;
    const auto slot = std::ranges::find_if(slots, is_open);
    if (slot == slots.end()) {
      reject("{} is one input too many; {}", base::quote(to_string(operand)), usage(op, slots));
    }
    slot->in(problem).emplace(operand).name = slot->name;
  }
  if (const auto slot = std::ranges::find_if(slots, is_open); slot != slots.end()) {
    reject("the input {} is missing; {}", base::quote(slot->name), usage(op, slots));
  }
}

void copy_layout(const TensorSpec& from, TensorSpec& to) {
  to.dtype = from.dtype;
  to.shape = from.shape;
  to.strides = from.strides;
  to.offset = from.offset;
  to.format = from.format;
}

void read_values(TensorSpec& operand) {
  std::vector<std::byte> bytes(storage_of(operand).bytes);
  read_file_data(operand, bytes);
  const TensorDesc tensor = describe(operand, bytes.data(), {});
  operand.values.resize(static_cast<size_t>(base::element_count(tensor)));
  for (int64_t i = 0; i < std::ssize(operand.values); ++i)
    operand.values[i] = static_cast<int64_t>(base::load(tensor, i));
}

void resolve_file(const AicfOpDesc& op, const Slot& slot, TensorSpec& operand) {
  if (slot.is_output) {
    reject("the output {} takes a layout, not a file; -o writes a result", base::quote(slot.name));
  }
  copy_layout(read_file_layout(operand, operand.dtype), operand);
  const AicfDtype narrow = operand.dtype == AICF_U8 ? pairs_in_bytes(op, slot.index) : AicfDtype{};
  if (narrow != AICF_DTYPE_NONE) copy_layout(read_file_layout(operand, narrow), operand);
  if (operand.transpose_file) within(operand.path, [&] { transpose(operand); });
  const bool is_index = (inputs_of(op)[slot.index]->flags & AICF_OPERAND_INDEX) != 0;
  if (is_index && operand.dtype == AICF_I32) read_values(operand);
}

void resolve_alias(const AicfOpDesc& op, std::span<const Slot> slots, const BoundProblem& problem,
                   TensorSpec& operand) {
  const TensorSpec* source = &operand;
  for (size_t steps = 0; !source->same_as.empty(); ++steps) {
    const Slot& slot = find_slot(op, slots, source->same_as);
    if (slot.is_output || !slot.in(problem) || steps == slots.size()) {
      reject("{} does not lead to an input with a layout of its own",
             base::quote(to_string(operand)));
    }
    source = &*slot.in(problem);
  }
  operand.same_as = source->name;
  copy_layout(*source, operand);
}

/// Removes what `bind` would fill in again.
TensorSpec as_written(const TensorSpec& operand) {
  if (!operand.same_as.empty()) return {.same_as = operand.same_as};
  if (operand.path.empty()) return operand;
  return {.dtype = has_npy_type(operand.dtype) ? AicfDtype{AICF_DTYPE_NONE} : operand.dtype,
          .path = operand.path,
          .name_in_file = operand.name_in_file,
          .transpose_file = operand.transpose_file};
}

bool is_default_output(const TensorSpec& output) {
  return output.same_as.empty() && output.offset == 0 && output.format == AICF_FORMAT_STRIDED &&
         output.strides == dense_strides(output.shape);
}

const TensorDesc* tensor_in(const AicfCall& call, const Slot& slot) {
  if (slot.is_output) return slot.index < call.num_outputs ? call.outputs[slot.index] : nullptr;
  return slot.index < call.num_inputs ? call.inputs[slot.index] : nullptr;
}

bool is_aliased_input(const AicfCall& call, const Slot& slot) {
  return !slot.is_output && (call.aliased_inputs >> slot.index & 1) != 0;
}

/// The name of the first input that is the same view as an output and as `slot`, if that is
/// another.
std::string alias_in(const AicfCall& call, std::span<const Slot> slots, const Slot& slot) {
  if (!slot.is_output && !is_aliased_input(call, slot)) return {};
  const TensorDesc& tensor = *tensor_in(call, slot);
  for (const Slot& earlier : std::span(slots.data(), &slot)) {
    const TensorDesc* input = is_aliased_input(call, earlier) ? tensor_in(call, earlier) : nullptr;
    if (input != nullptr && input->data == tensor.data && spec_of(*input) == spec_of(tensor)) {
      return earlier.name;
    }
  }
  return {};
}

}  // namespace

std::optional<size_t> BoundProblem::source_of(const TensorSpec& operand) const {
  for (size_t i = 0; i < inputs.size() && !operand.same_as.empty(); ++i) {
    if (inputs[i] && inputs[i]->name == operand.same_as) return i;
  }
  return std::nullopt;
}

BoundProblem bind(const ProblemSpec& problem, const AicfOpDesc& op) {
  const std::vector<Slot> slots = slots_of(op);
  for (const AttributeText& attribute : problem.attributes) {
    if (std::ranges::count(slots, attribute.name, &Slot::name) == 0) continue;
    reject("{} is an operand of {}: expected DTYPE:SHAPE, a file or @INPUT, but got {}",
           base::quote(attribute.name), op.name, base::quote(attribute.value));
  }
  BoundProblem bound = empty_problem(slots, parse_attributes(op, problem.attributes));
  place_operands(problem, op, slots, bound);
  for (const Slot& slot : slots) {
    std::optional<TensorSpec>& operand = slot.in(bound);
    if (operand && operand->same_as.empty() && !operand->path.empty())
      resolve_file(op, slot, *operand);
  }
  for (const Slot& slot : slots) {
    std::optional<TensorSpec>& operand = slot.in(bound);
    if (operand && !operand->same_as.empty()) resolve_alias(op, slots, bound, *operand);
  }
  return bound;
}

ProblemSpec unbind(const BoundProblem& problem, const AicfOpDesc& op) {
  ProblemSpec spec{.op = op.name, .attributes = attribute_texts(op, problem.attributes.data())};
  for (const Slot& slot : slots_of(op)) {
    if (slot.index >= (slot.is_output ? problem.outputs : problem.inputs).size()) continue;
    const std::optional<TensorSpec>& operand = slot.in(problem);
    if (!operand || (slot.is_output && is_default_output(*operand))) continue;
    spec.operands.emplace_back(as_written(*operand)).name = slot.positional() ? "" : slot.name;
  }
  return spec;
}

ProblemSpec spec_of(const AicfCall& call, const AicfOpDesc& op) {
  const std::vector<Slot> slots = slots_of(op);
  BoundProblem problem = empty_problem(slots, Attributes(op, call.attr));
  for (const Slot& slot : slots) {
    if (const TensorDesc* tensor = tensor_in(call, slot)) {
      slot.in(problem).emplace(spec_of(*tensor)).same_as = alias_in(call, slots, slot);
    }
  }
  return unbind(problem, op);
}

}  // namespace aicf::formats
