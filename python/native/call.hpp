// From the arguments of a Python call to a launch.
#pragma once

#include "core/context.hpp"
#include "python/native/arguments.hpp"

namespace aicf::python {

/// Makes the calls of `run` on this context take workspace from their arrays' framework.
void lend_workspace_to(const core::Context& context);

/// Returns the op's output, a tuple if it has several, or None. Its problem becomes a key of each
/// dict in the list `recordings`.
nb::object run(const core::Context& context, RawArguments raw, nb::handle recordings);

/// The call's problem as text, and the name of its device. It runs nothing.
nb::object describe(const core::Context& context, RawArguments raw);

/// A list with the dtype's name and the shape of each output.
nb::object infer(const core::Context& context, RawArguments raw);

}  // namespace aicf::python
