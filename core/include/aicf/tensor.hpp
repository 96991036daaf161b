// The values that <aicf/aicf.hpp> takes and throws. Making them allocates nothing.
#pragma once

#include <aicf/abi.h>

#include <algorithm>
#include <array>
#include <initializer_list>
#include <span>
#include <stdexcept>
#include <string>
#include <utility>

namespace aicf {

class Error : public std::runtime_error {
 public:
  Error(Status status, const std::string& message) : std::runtime_error(message), status_(status) {}
  [[nodiscard]] Status status() const { return status_; }

 private:
  Status status_;
};

constexpr AicfDevice cpu() { return {AICF_DEVICE_CPU, 0}; }
constexpr AicfDevice cuda(int index = 0) { return {AICF_DEVICE_CUDA, index}; }

/// A view of the caller's memory, of rank 8 at most. A TensorDesc serves for any rank.
class Tensor {
 public:
  /// A dense tensor in row-major order.
  Tensor(const void* data, AicfDtype dtype, std::span<const int64_t> shape,
         AicfDevice device = cpu()) {
    if (shape.size() > shape_.size()) fail("a Tensor has rank 8 at most; pass a TensorDesc");
    uint64_t step = 1;  // unsigned: a shape that overflows is for the library to refuse
    for (size_t i = shape.size(); i-- > 0;) {
      shape_[i] = shape[i];
      strides_[i] = static_cast<int64_t>(step);
      step *= static_cast<uint64_t>(shape[i] > 0 ? shape[i] : 1);
    }
    desc_.struct_size = AICF_TENSOR_DESC_SIZE;
    desc_.dtype = dtype;
    desc_.data = const_cast<void*>(data);
    desc_.device = device;
    desc_.ndim = static_cast<int32_t>(shape.size());
    point_at_own_arrays();
  }
  Tensor(const void* data, AicfDtype dtype, std::initializer_list<int64_t> shape,
         AicfDevice device = cpu())
      : Tensor(data, dtype, std::span(shape.begin(), shape.size()), device) {}

  Tensor(const Tensor& other) { *this = other; }
  Tensor& operator=(const Tensor& other) {
    if (this == &other) return *this;
    shape_ = other.shape_;
    strides_ = other.strides_;
    desc_ = other.desc_;
    point_at_own_arrays();
    return *this;
  }

  /// The same address and shape with other strides, in elements.
  [[nodiscard]] Tensor strided(std::span<const int64_t> strides) const {
    if (strides.size() != static_cast<size_t>(desc_.ndim)) fail("give one stride a dimension");
    Tensor view = *this;
    std::copy(strides.begin(), strides.end(), view.strides_.begin());
    return view;
  }
  [[nodiscard]] Tensor strided(std::initializer_list<int64_t> strides) const {
    return strided(std::span(strides.begin(), strides.size()));
  }

  /// The same memory with the last two dimensions swapped.
  [[nodiscard]] Tensor transposed() const {
    if (desc_.ndim < 2) fail("only a tensor of rank 2 or more can be transposed");
    const auto last = static_cast<size_t>(desc_.ndim - 1);
    Tensor view = *this;
    std::swap(view.shape_[last], view.shape_[last - 1]);
    std::swap(view.strides_[last], view.strides_[last - 1]);
    return view;
  }

  /// The same dtype and shape, for data that is pre-packed in one of an op's formats.
  [[nodiscard]] Tensor packed(uint32_t format) const {
    Tensor view = *this;
    view.desc_.format = format;
    return view;
  }

  [[nodiscard]] const TensorDesc& desc() const { return desc_; }

 private:
  [[noreturn]] static void fail(const char* why) { throw Error(AICF_INVALID_ARGUMENT, why); }

  void point_at_own_arrays() {
    desc_.shape = shape_.data();
    desc_.stride = strides_.data();
  }

  std::array<int64_t, 8> shape_{};
  std::array<int64_t, 8> strides_{};
  TensorDesc desc_{};
};

/// The inputs or outputs of one call, written in place as `{a, b, nullptr, bias}`, where null is an
/// absent operand. It refers to its tensors, so it must not outlive them.
class Operands {
 public:
  struct Reference {
    Reference(const Tensor& tensor) : desc(&tensor.desc()) {}
    Reference(const TensorDesc& tensor) : desc(&tensor) {}
    Reference(std::nullptr_t) : desc(nullptr) {}
    const TensorDesc* desc;
  };

  Operands(std::initializer_list<Reference> tensors) {
    for (const Reference tensor : tensors) add(tensor.desc);
  }
  Operands(std::span<const TensorDesc* const> tensors) {
    for (const TensorDesc* tensor : tensors) add(tensor);
  }

  [[nodiscard]] const TensorDesc* const* data() const { return tensors_.data(); }
  [[nodiscard]] uint32_t size() const { return size_; }

 private:
  void add(const TensorDesc* tensor) {
    if (size_ == tensors_.size()) throw Error(AICF_INVALID_ARGUMENT, "too many operands");
    tensors_[size_++] = tensor;
  }

  std::array<const TensorDesc*, 64> tensors_;
  uint32_t size_ = 0;
};

}  // namespace aicf
