// The shapes of a call's outputs as formulas in the lengths of its inputs, for a tracing compiler.
#pragma once

#include "python/native/arguments.hpp"

namespace aicf::python {

/// Takes the arguments of `infer`, and refuses what that does. For each output it gives a list of
/// formulas, or None where the op's signature does not decide. A formula is an int,
/// ("length", INPUT'S NAME, DIMENSION), or an operator's sign and the formulas of its operands. The
/// signs are those of base::Expression, "?", and "broadcast".
nb::object shape_formulas(Runtime& runtime, RawArguments raw);

}  // namespace aicf::python
