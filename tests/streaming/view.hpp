// Tensors without data and GPUs that are not there, for testing what is decided from shapes alone.
#pragma once

#include <aicf/abi.h>

#include <utility>
#include <vector>

namespace aicf::test {

class View {
 public:
  /// Without strides it is dense and row-major.
  explicit View(std::vector<int64_t> shape, std::vector<int64_t> stride = {},
                AicfDtype dtype = AICF_F32, uint32_t alignment = AICF_MAX_ALIGNMENT)
      : shape_(std::move(shape)), stride_(std::move(stride)) {
    if (stride_.empty()) {
      stride_.assign(shape_.size(), 1);
      for (size_t axis = shape_.size(); axis-- > 1;) {
        stride_[axis - 1] = stride_[axis] * shape_[axis];
      }
    }
    tensor_.struct_size = AICF_TENSOR_DESC_SIZE;
    tensor_.dtype = dtype;
    tensor_.shape = shape_.data();
    tensor_.stride = stride_.data();
    tensor_.ndim = static_cast<int32_t>(shape_.size());
    tensor_.alignment = alignment;
  }
  View(const View&) = delete;
  View& operator=(const View&) = delete;

  [[nodiscard]] const TensorDesc* get() const { return &tensor_; }

 private:
  std::vector<int64_t> shape_;
  std::vector<int64_t> stride_;
  TensorDesc tensor_{};
};

constexpr AicfDeviceInfo kH100{
    AICF_DEVICE_INFO_SIZE, 90, {AICF_DEVICE_CUDA, -1}, "H100", 132, 232448, 233472, 50 << 20, 0, 0};
constexpr AicfDeviceInfo kA10{
    AICF_DEVICE_INFO_SIZE, 86, {AICF_DEVICE_CUDA, -1}, "A10", 72, 101376, 102400, 6 << 20, 0, 0};

}  // namespace aicf::test
