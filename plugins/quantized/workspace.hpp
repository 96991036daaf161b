// The operands that lie between the kernels of one call.
#pragma once

#include <aicf/sdk/matrix.hpp>
#include <aicf/sdk/portable.hpp>

namespace aicf::quantized {

/// Hands out dense matrices from the front. Without memory, it only counts their bytes.
class Workspace {
 public:
  explicit Workspace(void* memory) : start_(reinterpret_cast<uintptr_t>(memory)) {}

  sdk::Matrix take(AicfDtype dtype, int64_t rows, int64_t columns) {
    const sdk::Matrix matrix{.data = reinterpret_cast<void*>(start_ + bytes_),
                             .dtype = dtype,
                             .rows = rows,
                             .columns = columns,
                             .row_stride = columns,
                             .column_stride = 1};
    bytes_ += sdk::round_up(rows * columns * sdk::dtype_size(dtype), AICF_MAX_ALIGNMENT);
    return matrix;
  }

  [[nodiscard]] uint64_t bytes() const { return bytes_; }

 private:
  uintptr_t start_;
  uint64_t bytes_ = 0;
};

}  // namespace aicf::quantized
