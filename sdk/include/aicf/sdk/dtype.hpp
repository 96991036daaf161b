// Names and sizes of dtypes, and exact host conversions between them and double.
#pragma once

#include <aicf/base/dtype.hpp>

namespace aicf::sdk {

using base::BFloat16;
using base::dtype_bits;
using base::dtype_from_name;
using base::dtype_name;
using base::dtype_size;
using base::Float16;
using base::Float8E4M3;
using base::Float8E5M2;
using base::is_float;
using base::is_fp8;
using base::is_half;
using base::load_element;
using base::NarrowFloat;
using base::store_element;
using base::visit_dtype;

}  // namespace aicf::sdk
