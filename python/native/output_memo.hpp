// Remembers the outputs of recent calls, since a program repeats its shapes.
#pragma once

#include <memory>
#include <memory_resource>
#include <vector>

#include "core/model/request.hpp"
#include "python/native/framework.hpp"

namespace aicf::python {

using Layouts = std::shared_ptr<const std::vector<DenseLayout>>;

/// One for each of the op's outputs. It needs the GIL, and throws as core::infer does.
Layouts output_layouts(const std::shared_ptr<const core::Op>& op, const AicfRequest& request,
                       std::pmr::memory_resource& scratch);

}  // namespace aicf::python
