#include "formats/decomposition.hpp"

#include <aicf/base/scanner.hpp>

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

class DecompositionReader {
 public:
  DecompositionReader(const AicfOpDesc& fused, std::span<const AicfOpDesc* const> ops)
      : fused_(&fused),
        ops_(ops),
        scanner_(fused.decomposition),
        values_(names_in(inputs_of(fused))) {
    // Steps that disagreed with another reference would serve unchecked.
    if (fused.reference != nullptr)
      reject("it is the op's reference, so the op cannot have another");
    for (const AicfOperandDesc* input : inputs_of(fused)) {
      if (input->role == AICF_ROLE_IN && (input->flags & AICF_OPERAND_HOST) == 0) continue;
      reject("{} is written or in host memory, which no built-in op allows", input->name);
    }
    is_made_.assign(values_.size(), true);
    std::ranges::move(names_in(outputs_of(fused)), std::back_inserter(values_));
    is_made_.resize(values_.size());
  }

  Decomposition read() {
    Decomposition result;
    do result.steps.push_back(read_step());
    while (scanner_.accept(";") && !scanner_.at_end());
    scanner_.expect_end();
    for (size_t value = 0; value < values_.size(); ++value) {
      if (!is_made_[value]) reject("no step gives {}", values_[value]);
    }
    result.value_count = values_.size();
    return result;
  }

 private:
  using Step = Decomposition::Step;

  Step read_step() {
    const std::string result = scanner_.word("a name, as in \"y = relu(x)\",");
    scanner_.expect("=");
    Step step{ops_[base::choose(scanner_.word("an op"), names_in(ops_), "built-in op")]};
    step.attributes = Attributes(*step.op);
    const std::vector<const AicfOperandDesc*> inputs = inputs_of(*step.op);
    step.inputs.resize(inputs.size());
    scanner_.expect("(");
    for (size_t position = 0; position == 0 || scanner_.accept(","); ++position) {
      read_argument(step, names_in(inputs), position);
    }
    scanner_.expect(")");
    for (size_t input = 0; input < inputs.size(); ++input) {
      if (step.inputs[input] || (inputs[input]->flags & AICF_OPERAND_OPTIONAL) != 0) continue;
      reject("the input {} of {} is missing", inputs[input]->name, step.op->name);
    }
    step.outputs = {make(result)};
    return step;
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
    const size_t value = base::choose(scanner_.word("a tensor"), values_, "tensor");
    if (!is_made_[value]) reject("{} is used before a step gives it", values_[value]);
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

  size_t make(const std::string& name) {
    const auto value = static_cast<size_t>(std::ranges::find(values_, name) - values_.begin());
    if (value == values_.size()) {
      values_.push_back(name);
      is_made_.push_back(false);
    }
    if (is_made_[value]) reject("{} is given a value twice", name);
    is_made_[value] = true;
    return value;
  }

  const AicfOpDesc* fused_;
  std::span<const AicfOpDesc* const> ops_;
  base::Scanner scanner_;
  std::vector<std::string> values_;
  std::vector<bool> is_made_;
};

}  // namespace

Decomposition decomposition_of(const AicfOpDesc& fused, std::span<const AicfOpDesc* const> ops) {
  return within("its decomposition", [&] { return DecompositionReader(fused, ops).read(); });
}

}  // namespace aicf::formats
