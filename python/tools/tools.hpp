// Explaining, tuning, recording and workload files. Like the command, these use the library's
// private classes, which nothing in python/native/ may.
#pragma once

#include "python/native/interpreter.hpp"

namespace aicf::python {

void add_tools(nb::module_& module);

}  // namespace aicf::python
