// While the kernel before this one drains, memory would idle. So a block that starts early asks L2
// for the first bytes that it will load. That is safe even if they are still being written, since
// all writes go through L2.
#pragma once

#include <aicf/tile/layout.hpp>
#include <aicf/tile/overlap.cuh>

#include "problem.hpp"

namespace aicf::tensor_core {

/// One factor, in bytes and lines. "Across" is its dimension that is not K.
class WarmUp {
 public:
  static constexpr int kCacheLine = 128;

  /// For the first `depth` elements along K of tiles that are `across` wide. `matrix` has K in its
  /// columns.
  WarmUp(const sdk::Matrix& matrix, bool along_k, int across, int depth)
      : data_(static_cast<const char*>(matrix.data)), along_k_(along_k) {
    const sdk::Matrix lines = along_k ? matrix : matrix.transposed();
    element_bytes_ = sdk::dtype_size(matrix.dtype);
    line_stride_ = lines.row_stride * element_bytes_;
    batch_stride_ = lines.batch_stride * element_bytes_;
    lines_ = static_cast<int>(lines.rows);
    length_ = static_cast<int>(lines.columns);
    pieces_log_ = std::max(
        0, int(std::bit_width(unsigned((along_k ? depth : across) * element_bytes_ / kCacheLine))) -
               1);
    count_ = (along_k ? across : depth) << pieces_log_;
  }

  AICF_DEVICE void run(int across, int k, int batch, int thread, int threads) const {
#pragma unroll 1
    for (int i = thread; i < count_; i += threads) {
      const int line = (along_k_ ? across : k) + (i >> pieces_log_);
      const int64_t byte = int64_t{along_k_ ? k : across} * element_bytes_ +
                           (i & ((1 << pieces_log_) - 1)) * kCacheLine;
      if (line >= lines_ || byte >= int64_t{length_} * element_bytes_) continue;
      tile::prefetch(data_ + batch * batch_stride_ + line * line_stride_ + byte);
    }
  }

 private:
  const char* data_;
  int64_t line_stride_;
  int64_t batch_stride_;
  int lines_;
  int length_;
  int element_bytes_;
  int pieces_log_;
  int count_;
  bool along_k_;
};

}  // namespace aicf::tensor_core
