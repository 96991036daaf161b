#include "formats/decomposition.hpp"

#include <aicf/base/scanner.hpp>
#include <variant>

#include "formats/error.hpp"
#include "formats/op_facts.hpp"

namespace aicf::formats {
namespace {

template <class Descriptor>
std::vector<std::string> names_in(std::span<const Descriptor* const> descriptors) {
  std::vector<std::string> names;
  for (const Descriptor* descriptor : descriptors) names.emplace_back(descriptor->name);
  return names;
}

std::vector<std::string> names_in(const std::vector<const AicfOperandDesc*>& operands) {
  return names_in(std::span(operands));
}

bool is_optional(const AicfOperandDesc* input) {
  return (input->flags & AICF_OPERAND_OPTIONAL) != 0;
}

class DecompositionReader {
 public:
  DecompositionReader(const AicfOpDesc& fused, std::span<const AicfOpDesc* const> ops,
                      uint64_t absent)
      : fused_(&fused),
        ops_(ops),
        absent_(absent),
        scanner_(fused.decomposition),
        inputs_(inputs_of(fused)),
        outputs_(names_in(outputs_of(fused))),
        names_(names_in(inputs_)),
        result_{.value_count = inputs_.size() + outputs_.size(), .steps = {}} {
    // Steps that disagreed with another reference would serve unchecked.
    if (fused.reference != nullptr)
      reject("it is the op's reference, so the op cannot have another");
    for (const AicfOperandDesc* input : inputs_) {
      if ((input->flags & AICF_OPERAND_HOST) != 0) reject("{} is in host memory", input->name);
      values_.push_back(values_.size());
    }
  }

  Decomposition read() {
    do read_statement();
    while (scanner_.accept(";") && !scanner_.at_end());
    scanner_.expect_end();
    for (const std::string& output : outputs_) {
      if (std::ranges::count(names_, output) == 0) reject("no step gives {}", output);
    }
    for (size_t input = 0; input < inputs_.size(); ++input) {
      if (inputs_[input]->role != AICF_ROLE_IN_OUT) continue;
      const auto updates = [&](const Step& step) { return step.slot_that_updates(input); };
      if (result_.steps.empty() || !updates(result_.steps.back()) ||
          std::ranges::count_if(result_.steps, [&](auto& step) { return !!updates(step); }) != 1) {
        reject("{} is updated in place, so the last step must do that, and no other",
               names_[input]);
      }
    }
    return std::move(result_);
  }

 private:
  using Step = Decomposition::Step;
  /// A step, or a value that gets another name.
  using Source = std::variant<Step, size_t>;

  void read_statement() {
    const std::string name = scanner_.word("a name, as in \"y = relu(x)\",");
    scanner_.expect("=");
    const auto output = std::ranges::find(outputs_, name);
    Source source = read_choice(output != outputs_.end());
    if (std::ranges::count(names_, name) != 0) reject("{} is given a value twice", name);
    names_.push_back(name);
    if (const size_t* value = std::get_if<size_t>(&source)) return values_.push_back(*value);
    values_.push_back(output != outputs_.end() ? inputs_.size() + (output - outputs_.begin())
                                               : result_.value_count++);
    result_.steps.emplace_back(std::get<Step>(std::move(source))).outputs = {values_.back()};
  }

  Source read_choice(bool needs_step) {
    base::Scanner ahead = scanner_;
    const std::string condition = ahead.word("an op");
    if (!ahead.accept("?")) return read_source(needs_step);
    scanner_ = ahead;
    const size_t input = base::choose(condition, names_in(inputs_), "input");
    if (!is_optional(inputs_[input]))
      reject("{} is never absent, so it decides nothing", condition);
    Source with = read_source(needs_step);
    scanner_.expect(":");
    Source without = read_source(needs_step);
    return (absent_ >> input & 1) != 0 ? without : with;
  }

  Source read_source(bool needs_step) {
    const std::string_view rest = scanner_.rest();
    const std::string name(rest.substr(0, rest.find_first_of("(;: \t\r\n")));  // it may have dots
    if (!base::Scanner(rest.substr(name.size())).accept("(")) {
      if (needs_step) scanner_.expected("a step that gives the output");
      return read_value();
    }
    scanner_.expect(name);
    return read_step(*ops_[base::choose(name, names_in(ops_), "op")]);
  }

  size_t read_value() {
    const std::string name = scanner_.word("a tensor");
    if (std::ranges::count(outputs_, name) > std::ranges::count(names_, name)) {
      reject("{} is used before a step gives it", name);
    }
    return values_[base::choose(name, names_, "tensor")];
  }

  Step read_step(const AicfOpDesc& op) {
    if (op.reference == nullptr || outputs_of(op).size() != 1) {
      reject("{} cannot be a step, which needs one output and a reference of its own", op.name);
    }
    Step step{&op};
    step.attributes = Attributes(op);
    const std::vector<const AicfOperandDesc*> inputs = inputs_of(op);
    step.inputs.resize(inputs.size());
    scanner_.expect("(");
    for (size_t position = 0; position == 0 || scanner_.accept(","); ++position) {
      read_argument(step, names_in(inputs), position);
    }
    scanner_.expect(")");
    for (size_t input = 0; input < inputs.size(); ++input) check(step, *inputs[input], input);
    return step;
  }

  void check(const Step& step, const AicfOperandDesc& input, size_t slot) const {
    const auto& argument = step.inputs[slot];
    if (!argument) {
      if (is_optional(&input)) return;
      reject("the input {} of {} is missing", input.name, step.op->name);
    }
    if ((input.flags & AICF_OPERAND_HOST) != 0) {
      reject("the input {} of {} is in host memory", input.name, step.op->name);
    }
    const bool may_be_written = argument->value < inputs_.size() && !argument->transposed &&
                                inputs_[argument->value]->role == AICF_ROLE_IN_OUT;
    if (input.role == AICF_ROLE_IN_OUT && !may_be_written) {
      reject("{} updates {}, which must therefore be an inout operand as it stands", step.op->name,
             input.name);
    }
  }

  void read_argument(Step& step, std::vector<std::string> names, size_t position) {
    base::Scanner ahead = scanner_;
    const std::string first = ahead.word("an argument");
    if (ahead.accept("=")) {
      scanner_ = ahead;
      std::ranges::move(names_in(std::span(step.op->attrs, step.op->num_attrs)),
                        std::back_inserter(names));
      position = base::choose(first, names, fmt::format("input or attribute of {}", step.op->name));
      if (position >= step.inputs.size()) {
        return read_attribute(step, *step.op->attrs[position - step.inputs.size()]);
      }
    }
    if (position >= step.inputs.size())
      reject("{} has no more inputs for {}", step.op->name, first);
    if (step.inputs[position]) reject("{} of {} is given twice", names[position], step.op->name);
    const size_t value = read_value();
    step.inputs[position] = {value, scanner_.accept(".T")};
  }

  void read_attribute(Step& step, const AicfAttrDesc& to) {
    const std::string_view text = scanner_.rest().substr(0, scanner_.rest().find_first_of(",)"));
    scanner_.expect(text);
    for (const AicfAttrDesc* from : std::span(fused_->attrs, fused_->num_attrs)) {
      if (base::trim(text) != from->name) continue;
      if (from->type != to.type || (from->flags & ~to.flags & AICF_ATTR_RUNTIME) != 0) {
        reject("{} has another type than {} of {}, or changes at run time while that cannot",
               from->name, to.name, step.op->name);
      }
      return step.links.push_back({from, &to});
    }
    within(to.name, [&] { set_attribute(to, step.attributes.data(), base::trim(text)); });
  }

  const AicfOpDesc* fused_;
  std::span<const AicfOpDesc* const> ops_;
  uint64_t absent_;
  base::Scanner scanner_;
  std::vector<const AicfOperandDesc*> inputs_;
  std::vector<std::string> outputs_;
  std::vector<std::string> names_;  // that have a value so far
  std::vector<size_t> values_;      // for each of those
  Decomposition result_;
};

}  // namespace

std::optional<size_t> Decomposition::Step::slot_that_updates(size_t value) const {
  const std::vector<const AicfOperandDesc*> operands = inputs_of(*op);
  for (size_t slot = 0; slot < inputs.size(); ++slot) {
    if (operands[slot]->role != AICF_ROLE_IN_OUT) continue;
    if (inputs[slot] && inputs[slot]->value == value) return slot;
  }
  return std::nullopt;
}

Decomposition decomposition_of(const AicfOpDesc& fused, std::span<const AicfOpDesc* const> ops,
                               uint64_t absent) {
  return within("its decomposition",
                [&] { return DecompositionReader(fused, ops, absent).read(); });
}

}  // namespace aicf::formats
