// Remembers the outputs of recent calls, since a program repeats its shapes.
#pragma once

#include <memory>
#include <vector>

#include "python/native/request.hpp"

namespace aicf::python {

using Layouts = std::shared_ptr<const std::vector<DenseLayout>>;

/// One for each of the op's outputs. It needs the GIL, and throws as Request::infer does.
Layouts output_layouts(Request& request);

}  // namespace aicf::python
