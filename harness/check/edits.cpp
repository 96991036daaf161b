#include "harness/check/edits.hpp"

#include <aicf/base/dtype.hpp>
#include <aicf/base/error.hpp>
#include <algorithm>

#include "harness/check/arrangement.hpp"
#include "harness/check/axes.hpp"

namespace aicf::harness {
namespace {

using formats::TensorSpec;
using Slots = std::vector<std::optional<TensorSpec>>;

void follow_sources(const Draft& draft, Slots& slots) {
  for (std::optional<TensorSpec>& spec : slots) {
    if (!spec || spec->same_as.empty()) continue;
    const auto source = std::ranges::find_if(
        draft.inputs, [&](const auto& input) { return input && input->name == spec->same_as; });
    if (source == draft.inputs.end())
      throw base::Error(AICF_INVALID_ARGUMENT, "its source is gone");
    TensorSpec view = **source;
    view.name = spec->name;
    view.same_as = spec->same_as;
    spec = std::move(view);
  }
}

/// An op's `fill` may need to make indices distinct, which a stride of 0 would undo.
bool repeats_filled_values(const Draft& draft, const core::Op& op) {
  for (size_t input = 0; input < draft.inputs.size(); ++input) {
    const std::optional<TensorSpec>& spec = draft.inputs[input];
    if (!spec || (op.inputs()[input]->flags & AICF_OPERAND_NO_NOISE) == 0) continue;
    for (size_t dim = 0; dim < spec->shape.size(); ++dim) {
      if (spec->shape[dim] > 1 && spec->strides[dim] == 0) return true;
    }
  }
  return false;
}

core::Problem settle_or_throw(Draft draft, const core::Problem& like) {
  for (auto& input : draft.inputs) {
    if (input) input->values.clear();
  }
  follow_sources(draft, draft.inputs);
  draft = with_dependent_lengths(std::move(draft), like.op());
  follow_sources(draft, draft.inputs);
  follow_sources(draft, draft.outputs);
  Slots wishes(draft.outputs.size());
  wishes.swap(draft.outputs);
  core::Problem dense(like.shared_op(), draft, like.device());
  for (size_t output = 0; output < wishes.size(); ++output) {
    std::optional<TensorSpec>& wish = wishes[output];
    const TensorSpec& inferred = *dense.outputs()[output];
    if (!wish) wish = inferred;
    if (!wish->same_as.empty()) continue;
    wish = reshaped(*wish, inferred.shape);
    wish->dtype = inferred.dtype;
  }
  if (std::ranges::equal(wishes, dense.outputs())) return dense;
  draft.outputs = std::move(wishes);
  return {like.shared_op(), std::move(draft), like.device()};
}

size_t highest_rank(const Draft& draft) {
  size_t rank = 0;
  for (const auto& input : draft.inputs) rank = std::max(rank, input ? input->shape.size() : 0);
  return rank;
}

template <class Value>
void change_field(void* attr, uint32_t offset, Value (*change)(Value)) {
  Value value;
  std::memcpy(&value, static_cast<std::byte*>(attr) + offset, sizeof value);
  value = change(value);
  std::memcpy(static_cast<std::byte*>(attr) + offset, &value, sizeof value);
}

}  // namespace

std::optional<core::Problem> settle(Draft draft, const core::Problem& like) {
  if (repeats_filled_values(draft, like.op())) return std::nullopt;
  try {
    return settle_or_throw(std::move(draft), like);
  } catch (const base::Error&) {
    return std::nullopt;
  }
}

std::string text_of(const core::Problem& problem) { return formats::to_sample(problem.spec()); }

std::vector<TensorSpec*> own_operands(Draft& draft) {
  std::vector<TensorSpec*> operands;
  for (Slots* slots : {&draft.inputs, &draft.outputs}) {
    for (auto& spec : *slots) operands.push_back(spec && spec->same_as.empty() ? &*spec : nullptr);
  }
  return operands;
}

bool differs_only_in_batch_sizes(const core::Problem& one, const core::Problem& other) {
  for (size_t size = 0; size < one.sizes().size(); ++size) {
    const bool is_batch = (one.op().sizes()[size]->flags & AICF_SIZE_BATCH) != 0;
    if (!is_batch && one.sizes()[size] != other.sizes()[size]) return false;
  }
  return !std::ranges::equal(one.sizes(), other.sizes());
}

bool has_filled_inputs(const core::Problem& problem) {
  for (size_t input = 0; input < problem.inputs().size(); ++input) {
    if (problem.inputs()[input] &&
        (problem.op().inputs()[input]->flags & AICF_OPERAND_NO_NOISE) != 0)
      return true;
  }
  return false;
}

AicfDtype first_dtype(const core::Problem& problem) {
  for (const auto& input : problem.inputs()) {
    if (input) return input->dtype;
  }
  return AICF_DTYPE_NONE;
}

Draft with_each_operand(Draft draft, const std::function<TensorSpec(TensorSpec)>& change) {
  for (TensorSpec* spec : own_operands(draft)) {
    if (spec != nullptr) *spec = change(*spec);
  }
  return draft;
}

Draft with_dtype(Draft draft, AicfDtype dtype) {
  AicfDtype first = AICF_DTYPE_NONE;
  for (auto& input : draft.inputs) {
    if (input && first == AICF_DTYPE_NONE) first = input->dtype;
    if (input && input->dtype == first) input->dtype = dtype;
  }
  return draft;
}

Draft with_batch(Draft draft, int64_t length, bool first_only) {
  const size_t rank = highest_rank(draft);
  for (auto& input : draft.inputs) {
    if (!input || input->shape.size() != rank) continue;
    std::vector<int64_t> shape = input->shape;
    shape.insert(shape.begin(), length);
    input = reshaped(*input, shape);
    if (first_only) break;
  }
  return draft;
}

Draft without_batch(Draft draft) {
  const size_t rank = highest_rank(draft);
  for (auto& input : draft.inputs) {
    if (input && rank > 1 && input->shape.size() == rank) {
      input = reshaped(*input, std::span(input->shape).subspan(1));
    }
  }
  return draft;
}

Draft as_scalars(Draft draft) {
  return with_each_operand(std::move(draft),
                           [](TensorSpec spec) { return reshaped(std::move(spec), {}); });
}

Draft with_one_input_twice(Draft draft) {
  if (draft.inputs.size() > 1 && draft.inputs[0] && draft.inputs[1]) {
    draft.inputs[1]->same_as = draft.inputs[0]->name;
  }
  return draft;
}

Draft out_of_place(Draft draft) {
  for (Slots* slots : {&draft.inputs, &draft.outputs}) {
    for (auto& spec : *slots) {
      if (spec) spec->same_as.clear();
    }
  }
  return draft;
}

Draft with_attribute(Draft draft, const AicfAttrDesc& field, std::string_view value) {
  formats::set_attribute(field, draft.attributes.data(), value);
  return draft;
}

std::vector<std::string> values_to_try(const AicfAttrDesc& field) {
  switch (field.type) {
    case AICF_ATTR_INT: return {"0", "1", "2", "3", "-1", "-2", "-3", "32"};
    case AICF_ATTR_FLOAT: return {"0", "0.375", "2", "-1.5"};
    case AICF_ATTR_BOOL: return {"true", "false"};
    case AICF_ATTR_ENUM: return {field.enum_names, field.enum_names + field.num_enum_names};
    case AICF_ATTR_DTYPE: return {"f64", "f32", "f16", "bf16", "f8e4m3", "f8e5m2"};
    default: return {};  // only the samples know a sensible list
  }
}

core::Problem with_other_runtime_values(const core::Problem& problem) {
  core::Problem changed = problem;
  for (const core::Op::Attribute& field : problem.op().attributes()) {
    if (!field.read_at_launch || problem.op().is_default(field, problem.attr())) continue;
    Draft draft = changed.bound();
    if (field.descriptor->type == AICF_ATTR_FLOAT) {
      change_field<double>(draft.attributes.data(), field.offset,
                           [](double value) { return value == 0 ? 0.625 : value * 0.75; });
    } else if (field.descriptor->type == AICF_ATTR_INT) {
      change_field<int64_t>(draft.attributes.data(), field.offset,
                            [](int64_t value) { return value > 1 ? value - 1 : value + 1; });
    }
    const std::optional<core::Problem> other = settle(std::move(draft), problem);
    if (other && other->key() == problem.key()) changed = *other;
  }
  return changed;
}

}  // namespace aicf::harness
