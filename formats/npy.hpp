// NumPy's .npy files. Errors in one are INVALID_ARGUMENT. A stream must be seekable.
#pragma once

#include <aicf/abi.h>

#include <cstddef>
#include <iosfwd>
#include <span>

#include "formats/tensor_spec.hpp"

namespace aicf::formats {

constexpr size_t kMaxNpyHeaderBytes = 64 << 10;

/// Whether NumPy has this dtype. bf16 and fp8 are stored as raw bits instead.
bool has_npy_type(AicfDtype dtype);

/// The dtype, shape and strides of a file's array; one in Fortran order has reversed strides.
/// `dtype` is what its raw bits stand for, as in bf16:weights.npy, or none to go by the file.
/// The file is known to be long enough for the array.
TensorSpec read_npy_layout(std::istream& in, AicfDtype dtype);

/// Reads the array's data in this machine's byte order.
void read_npy_data(std::istream& in, AicfDtype dtype, std::span<std::byte> buffer);

/// Writes a tensor in host memory, with any strides, in C order. bf16 and fp8 become raw bits, as
/// uint16 and uint8.
void write_npy(std::ostream& out, const TensorDesc& tensor);

}  // namespace aicf::formats
