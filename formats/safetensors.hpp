// Hugging Face's .safetensors files: a length, a JSON header of that length, and the tensors' data.
#pragma once

#include <iosfwd>
#include <string>

#include "formats/tensor_spec.hpp"

namespace aicf::formats {

constexpr uint64_t kMaxSafetensorsHeaderBytes = 16 << 20;

/// The layout of the tensor `name`, which may be empty if the file has just one. `dtype` is as for
/// `read_npy_layout`. It leaves the stream at the tensor's data, which is known to be all there.
TensorSpec seek_safetensor(std::istream& in, const std::string& name, AicfDtype dtype);

}  // namespace aicf::formats
