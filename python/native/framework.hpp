// Reading and making the arrays of NumPy, PyTorch and CuPy. aicf/_arrays.py says how each does it.
#pragma once

#include <aicf/abi.h>

#include <memory_resource>
#include <span>
#include <string>
#include <vector>

#include "python/native/dlpack.hpp"
#include "python/native/interpreter.hpp"

namespace aicf::python {

/// Which operand an error is about.
struct OperandName {
  const char* op;
  const char* operand;

  /// "gemm: bias"
  [[nodiscard]] std::string text() const { return std::string(op) + ": " + operand; }
};

struct Array {
  TensorDesc tensor{};
  bool read_only = false;
  bool in_pairs = false;  // the tensor has 4 bits, and the caller's array has u8
  nb::object capsule{};   // keeps an exported array's memory
};

/// What a framework is told to make an array from. One of 4 bits is made as pairs in u8.
struct DenseLayout {
  DenseLayout(AicfDtype of_elements, std::span<const int64_t> lengths);

  AicfDtype element;
  nb::handle dtype;
  nb::object shape;
  nb::object strides;
};

/// The framework's settings on this thread, as far as they bear on a call.
struct Mode {
  bool deterministic = false;
  bool watched = false;  // by something that may need to see the call, such as a tracer
  bool records_gradients = false;
};

/// Each lives as long as the process. Every function needs the GIL.
class Framework {
 public:
  /// Throws TypeError if it is no array.
  static const Framework& of(nb::handle array, OperandName name);

  explicit Framework(nb::handle adapter);

  [[nodiscard]] Mode mode() const;
  /// Throws unless the array is just the values at `data`. It may also stand for a gradient, say.
  void require_plain(nb::handle array, const void* data, Mode mode, OperandName name) const;
  /// The shape and strides are copied to `memory`.
  [[nodiscard]] Array view(nb::handle array, OperandName name,
                           std::pmr::memory_resource& memory) const;
  [[nodiscard]] nb::object empty(const DenseLayout& layout, AicfDevice device) const;
  [[nodiscard]] Stream current_stream(AicfDevice device) const;
  void mark_written(nb::handle array) const;
  /// Whether what is allocated in this capture is kept from all other use while the graph lives.
  [[nodiscard]] bool graph_owns_allocations(AicfDevice device, uint64_t capture_id) const;

  [[nodiscard]] const std::string& name() const { return name_; }

 private:
  std::string name_;
  const dlpack::ExchangeApi* exchange_ = nullptr;
  nb::object export_;
  nb::object empty_;
  nb::object current_stream_;
  nb::object mark_written_;
  nb::object graph_owns_allocations_;
  nb::object mode_;
  nb::object require_plain_;  // None where every array is plain
  nb::object requires_grad_ = checked(PyUnicode_InternFromString("requires_grad"));
  nb::object is_neg_ = checked(PyUnicode_InternFromString("is_neg"));
};

/// When the module is imported.
void load_adapters();

/// From a name of aicf's or a framework's, or a framework's dtype.
AicfDtype dtype_of(nb::handle dtype);

/// A str that lives as long as the process.
nb::handle name_of(AicfDtype dtype);

/// The lengths of the array that stands for a tensor: the last is halved if the dtype has 4 bits.
std::vector<int64_t> array_shape(AicfDtype dtype, std::span<const int64_t> lengths);
nb::handle array_dtype(AicfDtype dtype);

/// Takes each byte of a u8 array as two elements, the low half first. Its shape and strides must be
/// its own copies.
void view_as_pairs(Array& array, AicfDtype narrow, OperandName name);

/// A row-major tensor without data.
Array dense_array(AicfDtype dtype, std::span<const int64_t> shape, AicfDevice device,
                  std::pmr::memory_resource& memory);

/// Whether it is an aicf.Packed.
bool is_packed(nb::handle value);

/// The dtype and shape of anything that has them. Lengths that are no plain ints are unknown.
Array type_of(nb::handle array, OperandName name, std::pmr::memory_resource& memory);

}  // namespace aicf::python
