// Changes to a problem that know nothing of its op. Whether the result is valid, `infer` decides.
#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "core/model/problem.hpp"

namespace aicf::harness {

/// A problem being edited. Its outputs lend only their arrangement: `settle` gives them their
/// shapes.
using Draft = formats::BoundProblem;

/// The draft as a problem of `like`'s op and device, or nothing if that is not valid. Lengths that
/// follow from others are made to, and stated values are dropped.
std::optional<core::Problem> settle(Draft draft, const core::Problem& like);

/// Written as a sample: "f32:4x8 f32:8x2 alpha=2".
std::string text_of(const core::Problem& problem);

/// The inputs and then the outputs; null where one is absent or shares another's memory.
std::vector<formats::TensorSpec*> own_operands(Draft& draft);

bool differs_only_in_batch_sizes(const core::Problem& one, const core::Problem& other);
/// Whether some input that is present, such as indices, must come from the op's `fill`.
bool has_filled_inputs(const core::Problem& problem);

/// That of the first input that is present.
AicfDtype first_dtype(const core::Problem& problem);

Draft with_each_operand(Draft draft,
                        const std::function<formats::TensorSpec(formats::TensorSpec)>& change);
/// Every input that has the first one's dtype gets `dtype`.
Draft with_dtype(Draft draft, AicfDtype dtype);
/// Each input of the highest rank gets a new first dimension, or only the first input does.
Draft with_batch(Draft draft, int64_t length, bool first_only);
/// Each input of the highest rank loses its first dimension.
Draft without_batch(Draft draft);
/// Every operand has rank 0.
Draft as_scalars(Draft draft);
/// The second input becomes the very same view as the first.
Draft with_one_input_twice(Draft draft);
Draft out_of_place(Draft draft);
Draft with_attribute(Draft draft, const AicfAttrDesc& field, std::string_view value);

/// Values worth trying for an attribute, as text.
std::vector<std::string> values_to_try(const AicfAttrDesc& field);

/// The same problem with other values for the run-time attributes that are not at their defaults.
core::Problem with_other_runtime_values(const core::Problem& problem);

}  // namespace aicf::harness
