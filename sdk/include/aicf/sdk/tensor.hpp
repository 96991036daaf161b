// Questions about a TensorDesc.
#pragma once

#include <aicf/base/tensor.hpp>
#include <aicf/sdk/dtype.hpp>

namespace aicf::sdk {

using base::broadcast_length;
using base::broadcast_stride;
using base::element_count;
using base::load;
using base::offset_of;
using base::shape_of;
using base::store;
using base::strides_of;

}  // namespace aicf::sdk
