// Inputs in one of an op's pre-packed formats, which Python holds as an aicf.Packed.
#pragma once

#include "python/native/runtime.hpp"

namespace aicf::python {

/// The tensor that `packed` stands for in this slot, given a view of its data.
TensorDesc view_as_packed(const Context& context, const Op& op, size_t slot, nb::handle packed,
                          const TensorDesc& bytes, std::pmr::memory_resource& memory);

/// The packed bytes of an array in host memory, its dtype's name and its shape.
nb::tuple pack(nb::handle op_name, nb::handle input, nb::handle array, nb::handle format);

/// The array that an aicf.Packed was made from, given its data in host memory.
nb::object unpack(nb::handle packed, nb::handle data);

}  // namespace aicf::python
