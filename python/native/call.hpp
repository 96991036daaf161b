// From the arguments of a Python call to a launch.
#pragma once

#include "python/native/arguments.hpp"
#include "python/native/runtime.hpp"

namespace aicf::python {

/// Makes the calls of `run` on this context take workspace from their arrays' framework.
void lend_workspace_to(const core::Context& context);

/// Returns the op's output, a tuple if it has several, or None.
nb::object run(Runtime& runtime, RawArguments raw);

/// Runs gemm as a linear layer: b is given as [n, k], and the leading dimensions of a count as rows
/// where the strides allow it. Making those views in Python would take as long as the call.
nb::object run_linear(Runtime& runtime, RawArguments raw);

/// The call's problem as text, and the name of its device. It runs nothing.
nb::object describe(Runtime& runtime, RawArguments raw);

/// A list with the dtype's name and the shape of each output.
nb::object infer(Runtime& runtime, RawArguments raw);

}  // namespace aicf::python
