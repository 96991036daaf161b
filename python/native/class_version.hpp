// Telling that a class has been changed.
#pragma once

#include "python/native/interpreter.hpp"

namespace aicf::python {

/// A number that is never the same again once the class or one of its bases has been changed. It is
/// 0 if the interpreter has stopped numbering that class, or keeps its numbers in an unknown place.
unsigned version_of(const nb::type_object& type);

}  // namespace aicf::python
