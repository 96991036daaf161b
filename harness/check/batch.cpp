// AICF_VARIANT_BATCH_INVARIANT: a row's bits, and whether and how keenly the variant takes a
// problem, are the same at any batch size.
#include <aicf/base/random.hpp>

#include "harness/check/axes.hpp"
#include "harness/check/stress.hpp"
#include "harness/data/elements.hpp"

namespace aicf::harness {
namespace {

using formats::TensorSpec;

/// Other strides would make it another problem, which a variant may treat otherwise.
bool keeps_strides(std::span<const std::optional<TensorSpec>> whole,
                   std::span<const std::optional<TensorSpec>> part) {
  return std::ranges::equal(whole, part, [](const auto& one, const auto& other) {
    if (!one) return true;
    if (one->shape.size() != other->shape.size()) return false;
    for (size_t dim = 0; dim < one->shape.size(); ++dim) {
      if (other->shape[dim] > 1 && one->strides[dim] != other->strides[dim]) return false;
    }
    return true;
  });
}

/// The part of `whole` that has the shape of `part`, from `first` along the dimension that differs.
TensorDesc slice(TensorDesc whole, const TensorDesc& part, int64_t first) {
  for (int dim = 0; dim < whole.ndim; ++dim) {
    if (whole.shape[dim] == part.shape[dim]) continue;
    whole.data = static_cast<std::byte*>(whole.data) +
                 first * whole.stride[dim] * base::dtype_size(whole.dtype);
  }
  whole.shape = part.shape;
  whole.contiguous = 0;
  return whole;
}

/// Nothing if the variant declines the problem in `prepare`.
std::optional<Snapshot> run_alone(Lab& lab, const Exercise& exercise) {
  const auto state = State::prepare(lab, exercise.problem(), AICF_CALL_ANY_BATCH);
  if (!state) return std::nullopt;
  lab.rig().arrange(exercise.layout(), state->workspace_size());
  return state->run(lab.rig(), exercise);
}

std::optional<Finding> compare_rows(Lab& lab, const Case& trial, const core::Problem& part,
                                    int64_t first) {
  const auto whole = lab.exercise(trial.problem, trial.data, 0);
  const core::CallFrame frame(part);
  const Binding values = whole->data().binding();
  std::vector<TensorDesc> slices(values.inputs().size());
  std::vector<const TensorDesc*> given(slices.size());
  for (size_t input = 0; input < slices.size(); ++input) {
    if (values.inputs()[input] == nullptr) continue;
    slices[input] = slice(*values.inputs()[input], *frame.call().inputs[input], first);
    given[input] = &slices[input];
  }
  const auto rows = lab.exercise(part, trial.data, 0, given);

  const std::optional<Snapshot> together = run_alone(lab, *whole);
  const std::optional<Snapshot> alone = run_alone(lab, *rows);
  if (together.has_value() != alone.has_value()) {
    return Finding{Rule::batch, "whether prepare accepts it changes in " + text_of(part)};
  }
  for (size_t index = 0; alone && index < rows->layout().buffers().size(); ++index) {
    const Buffer& buffer = rows->layout().buffers()[index];
    if (!buffer.result) continue;
    const TensorDesc in_batch =
        tensor_at(whole->layout().buffers()[index], together->buffers[index].data());
    if (!same_elements(slice(in_batch, buffer.tensor, first),
                       tensor_at(buffer, alone->buffers[index].data()))) {
      return Finding{Rule::batch, "it claims to be batch-invariant, but the rows from " +
                                      std::to_string(first) +
                                      " on have other bits when they run "
                                      "alone, as " +
                                      text_of(part)};
    }
  }
  return std::nullopt;
}

std::optional<Finding> compare_answers(Subject& subject, const core::Problem& whole,
                                       const core::Problem& part) {
  const core::Fit together = subject.fit(whole, AICF_CALL_ANY_BATCH);
  const core::Fit alone = subject.fit(part, AICF_CALL_ANY_BATCH);
  if (!together || !alone) {
    return Finding{Rule::batch, "it claims to be batch-invariant, but declines " +
                                    text_of(alone ? whole : part) + ": " +
                                    (alone ? together : alone).reason};
  }
  if (together.priority == alone.priority) return std::nullopt;
  return Finding{Rule::batch, "under AICF_CALL_ANY_BATCH its priority is " +
                                  std::to_string(together.priority) + ", but " +
                                  std::to_string(alone.priority) + " for " + text_of(part)};
}

/// Whether the axis varies with the batch though no output has it, as the keys of a cache do.
bool is_history(const Axis& axis, const core::Problem& whole) {
  const auto longer =
      settle(axis.with_length(whole.bound(), axis.length_in(whole.bound()) + 1), whole);
  const auto same_shape = [](const auto& one, const auto& other) {
    return one->shape == other->shape;
  };
  return longer && differs_only_in_batch_sizes(whole, *longer) && !whole.outputs().empty() &&
         std::ranges::equal(whole.outputs(), longer->outputs(), same_shape);
}

}  // namespace

std::optional<Finding> check_batch_invariance(Lab& lab, const Case& trial) {
  const core::Problem& whole = trial.problem;
  // Indices refer to places in the batch, so a slice of them would mean something else.
  const bool has_indices = has_filled_inputs(whole);
  const std::vector<Axis> axes = axes_of(whole);
  const auto is_history_of_whole = [&](const Axis& axis) { return is_history(axis, whole); };
  // Rows line up with the end of their history, so only the last ones mean the same alone.
  const bool only_last_rows = std::ranges::any_of(axes, is_history_of_whole);
  for (const Axis& axis : axes) {
    const int64_t length = axis.length_in(whole.bound());
    base::Random random(lab.seed(), length);
    const int64_t rows = random.one_in(2) ? 1 : random.between(1, length - 1);
    const auto part = settle(axis.with_length(whole.bound(), rows), whole);
    if (!part || !differs_only_in_batch_sizes(whole, *part) ||
        !keeps_strides(whole.inputs(), part->inputs()) ||
        !keeps_strides(whole.outputs(), part->outputs())) {
      continue;
    }
    if (auto finding = compare_answers(lab.subject(), whole, *part)) return finding;
    if (has_indices || is_history(axis, whole)) continue;
    const int64_t last = length - axis.length_in(part->bound());
    if (auto finding =
            compare_rows(lab, trial, *part, only_last_rows ? last : random.between(1, last))) {
      return finding;
    }
  }
  return std::nullopt;
}

}  // namespace aicf::harness
