// NumPy's .npy files. Errors in a file or its name are INVALID_ARGUMENT, and name the file.
#pragma once

#include <aicf/abi.h>

#include <cstddef>
#include <iosfwd>
#include <span>
#include <string>

#include "formats/tensor_spec.hpp"

namespace aicf::formats {

constexpr size_t kMaxNpyHeaderBytes = 64 << 10;

/// Whether NumPy has this dtype. bf16 and fp8 are stored as raw bits instead.
bool has_npy_type(AicfDtype dtype);

/// The dtype, shape and strides of a file's array; one in Fortran order has reversed strides.
/// `dtype` is what its raw bits stand for, as in bf16:weights.npy, or none to go by the file.
/// A u8 array holds two values of a 4-bit dtype in each byte, the first in the low bits.
/// The file is known to be long enough for the array.
TensorSpec read_npy_layout(const std::string& path, AicfDtype dtype = AICF_DTYPE_NONE);

/// Reads the data of a bound operand in this machine's byte order, laid out as `spec` says.
/// `buffer` holds storage_of(spec).bytes.
void read_npy_data(const TensorSpec& spec, std::span<std::byte> buffer);

/// Writes a tensor in host memory, with any strides, in C order. bf16 and fp8 become raw bits, as
/// uint16 and uint8.
void write_npy(std::ostream& out, const TensorDesc& tensor);

/// Reading from a stream, which must be seekable. Errors do not name a file.
TensorSpec read_npy_layout(std::istream& in, AicfDtype dtype);
void read_npy_data(std::istream& in, AicfDtype dtype, std::span<std::byte> buffer);

}  // namespace aicf::formats
