// From the arguments of a Python call to a launch.
#pragma once

#include "python/native/request.hpp"

namespace aicf::python {

/// Returns the op's output, a tuple if it has several, or None.
nb::object run(Runtime& runtime, RawArguments raw);

/// Runs gemm as a linear layer: b is given as [n, k], and the leading dimensions of a count as rows
/// where the strides allow it. Making those views in Python would take as long as the call.
nb::object run_linear(Runtime& runtime, RawArguments raw);

/// Makes it the request that `run` would launch, in which outputs that are not given have no data.
void view_without_running(Request& request);

/// Gives it only the dtypes and shapes of its inputs.
void view_types(Request& request);

/// A list with the dtype's name and the shape of each output.
nb::object infer(Runtime& runtime, RawArguments raw);

}  // namespace aicf::python
