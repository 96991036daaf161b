// Which tensors TMA can move, in plain words. It needs no GPU, so `supported` can ask.
#pragma once

#include <aicf/sdk/matrix.hpp>
#include <aicf/tile/layout.hpp>
#include <algorithm>
#include <string>

namespace aicf::tile {

/// Coordinates are 32-bit, and tiles reach a little past a matrix's edge.
constexpr int64_t kMaxLength = (int64_t{1} << 31) - 4096;

/// Why TMA cannot load tiles of this order from a matrix, or "" if it can.
inline std::string why_no_tma(const sdk::Matrix& matrix, Order order) {
  const bool row_major = order == Order::kRowMajor;
  const sdk::Matrix lines = row_major ? matrix : matrix.transposed();
  const std::string name = row_major ? "rows" : "columns";
  const int64_t size = sdk::dtype_size(matrix.dtype);
  if (std::min({lines.rows, lines.columns, lines.batches}) < 1) return "it is empty";
  if (std::max({lines.rows, lines.columns, lines.batches}) > kMaxLength) {
    return "it has a length of about 2^31 or more";
  }
  if (!lines.row_major()) return "the elements of its " + name + " are not next to each other";
  if (lines.alignment < 16) return "its address is not a multiple of 16 bytes";
  if (lines.rows > 1 && lines.row_stride < lines.columns) {
    return "its " + name + " overlap or run backwards";
  }
  if (lines.batch_stride < 0) return "its batches run backwards";
  if (lines.row_stride * size % 16 != 0) {
    return "its " + name + " are " + std::to_string(lines.row_stride * size) +
           " bytes apart, which is not a multiple of 16";
  }
  if (lines.batch_stride * size % 16 != 0)
    return "its batches are not a multiple of 16 bytes apart";
  if (std::max(lines.row_stride, lines.batch_stride) * size >= int64_t{1} << 40) {
    return "it has a stride of 2^40 bytes or more";
  }
  return "";
}

/// Why a TensorLoad cannot read a tensor, or "" if it can.
inline std::string why_no_tensor_load(const TensorDesc& tensor) {
  if (tensor.ndim < 2 || tensor.ndim > 5) return "its rank is not from 2 to 5";
  // Each outer dimension has the rules of a batch, and the last two those of a matrix.
  sdk::Matrix matrix = sdk::Matrix::of(tensor);
  std::string reason = why_no_tma(matrix, Order::kRowMajor);
  for (int from_end = 4; from_end <= tensor.ndim && reason.empty(); ++from_end) {
    matrix.batches = sdk::broadcast_length(tensor, from_end);
    matrix.batch_stride = sdk::broadcast_stride(tensor, from_end);
    reason = why_no_tma(matrix, Order::kRowMajor);
  }
  return reason;
}

/// Why TMA cannot store to a matrix, or "" if it can.
inline std::string why_no_tma_store(const sdk::Matrix& matrix) {
  if (auto reason = why_no_tma(matrix, Order::kRowMajor); !reason.empty()) return reason;
  const int64_t row_bytes = matrix.columns * sdk::dtype_size(matrix.dtype);
  if (row_bytes % 16 == 0) return "";
  // A store may write up to the next 16-byte boundary, and that memory is not ours.
  return "its rows are " + std::to_string(row_bytes) + " bytes long, which is not a multiple of 16";
}

inline std::string why_no_tma_store(const TensorDesc& tensor) {
  return why_no_tma_store(sdk::Matrix::of(tensor));
}

}  // namespace aicf::tile
