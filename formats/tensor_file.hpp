// Operands that lie in files. Errors in a file or its name are INVALID_ARGUMENT, and name the file.
#pragma once

#include <cstddef>
#include <span>
#include <string_view>

#include "formats/tensor_spec.hpp"

namespace aicf::formats {

/// aicf reads the first two, and says how to convert the others.
enum class TensorFile { kNpy, kSafetensors, kPyTorch, kNpz, kNone };

/// By its extension, in any case.
TensorFile kind_of_file(std::string_view path);

/// The dtype, shape and strides of the tensor that `operand` names, before any transposition.
/// `dtype` is what its raw bits stand for, as in bf16:weights.npy, or none to go by the file.
/// The file is known to be long enough for the tensor.
TensorSpec read_file_layout(const TensorSpec& operand, AicfDtype dtype);

/// Reads the data of a bound operand in this machine's byte order, laid out as it says. `buffer`
/// holds storage_of(operand).bytes.
void read_file_data(const TensorSpec& operand, std::span<std::byte> buffer);

}  // namespace aicf::formats
