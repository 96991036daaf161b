// The parts of DLPack 1's ABI that nanobind does not declare. Distributions still ship a dlpack.h
// from before they existed.
#pragma once

#include <nanobind/ndarray.h>

#include <cstdint>

namespace aicf::python::dlpack {

using Tensor = nanobind::dlpack::dltensor;

constexpr uint32_t kMajorVersion = 1;

/// In a capsule named "dltensor_versioned". One named "dltensor" begins with a Tensor.
struct VersionedTensor {
  static constexpr uint64_t kReadOnly = 1;

  uint32_t major_version;
  uint32_t minor_version;
  void* manager;
  void* deleter;
  uint64_t flags;
  Tensor tensor;
};

/// What an array type offers as `__dlpack_c_exchange_api__`. A function that fails returns -1 and
/// sets a Python exception.
struct ExchangeApi {
  uint32_t major_version;
  uint32_t minor_version;
  const void* older_version;
  const void* allocate;
  const void* export_tensor;
  const void* import_tensor;
  int (*view)(void* array, Tensor* tensor);  // may be null
  int (*current_stream)(int32_t device_type, int32_t device_index, void** stream);
};

}  // namespace aicf::python::dlpack
