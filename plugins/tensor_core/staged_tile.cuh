// A whole tile of a 16-bit matrix in shared memory, between the warps' registers and global memory.
// Its lines are the matrix's rows or its columns, whichever are contiguous, so both ends move 16
// bytes at a time, for any width and either order.
#pragma once

#include <aicf/tile/global.cuh>
#include <aicf/tile/mma.cuh>
#include <aicf/tile/overlap.cuh>
#include <aicf/tile/scheduler.hpp>
#include <aicf/tile/threads.cuh>
#include <aicf/tile/vector.cuh>
#include <algorithm>

namespace aicf::tensor_core {

/// The part of a tile that a block stores. All but its batch are multiples of 8.
struct Window {
  tile::Coordinate origin;  // of the tile, in the matrix
  int first_row;
  int end_row;
  int columns;
};

/// The matrix's lines are whole, aligned pieces of 16 bytes. The block's first `Threads` threads
/// share each copy.
template <int Rows, int Columns, int Threads>
class StagedTile {
 public:
  /// Each line is padded by a piece, which avoids bank conflicts.
  struct alignas(16) Buffer {
    uint16_t elements[Rows * Columns + std::max(Rows, Columns) * 8];
  };

  AICF_DEVICE StagedTile(Buffer& buffer, const tile::GlobalMatrix& matrix, bool by_columns)
      : elements_(buffer.elements),
        matrix_(matrix),
        by_columns_(by_columns),
        pitch_((by_columns ? Rows : Columns) + 8) {}

  /// Rounds and writes a warp's values, which cover the 16 rows from `row` on.
  AICF_DEVICE void put(const float (&values)[Columns / 2], int row) const {
    for_each_fragment(row, [&]<class T>(T*, int first, void* line) {
      tile::mma::Fragment fragment;
#pragma unroll
      for (int i = 0; i < 8; i += 2) {
        fragment.quarters[i / 2] =
            tile::Format<T>::pack({values[first + i], values[first + i + 1]});
      }
      by_columns_ ? tile::mma::store_transposed(line, fragment)
                  : tile::mma::store_at<false>(tile::shared_address(line), fragment);
    });
  }

  /// Adds `factor` times those rows to them.
  AICF_DEVICE void add_to(float (&values)[Columns / 2], int row, float factor) const {
    for_each_fragment(row, [&]<class T>(T*, int first, void* line) {
      const auto fragment = by_columns_ ? tile::mma::load_at<true>(tile::shared_address(line))
                                        : tile::mma::load_lines(line);
#pragma unroll
      for (int i = 0; i < 8; ++i) {
        const float term = tile::unpack<T>(fragment.quarters[i / 2], i % 2);
        values[first + i] = fmaf(factor, term, values[first + i]);
      }
    });
  }

  AICF_DEVICE void prefetch(const Window& window) const {
    for_each_piece(window, [](Piece&, Piece& global) { tile::prefetch(&global); });
  }

  AICF_DEVICE void fetch(const Window& window) const {
    for_each_piece(window, [](Piece& shared, Piece& global) {
      tile::start_copy(shared, reinterpret_cast<const __half*>(&global));
    });
    tile::finish_copies();
  }

  AICF_DEVICE void send(const Window& window) const {
    for_each_piece(window, [](Piece& shared, Piece& global) { global = shared; });
  }

 private:
  using Piece = tile::Vector<__half, 8>;

  AICF_DEVICE int offset(int row, int column) const {
    return by_columns_ ? column * pitch_ + row : row * pitch_ + column;
  }

  /// For each 8 of a thread's values, visits the element type, the first value's index and the
  /// lane's line in their fragment.
  template <class Visitor>
  AICF_DEVICE void for_each_fragment(int row, Visitor&& visit) const {
    const int lane = tile::lane_index();
    uint16_t* line = elements_ + offset(row + (lane & 8), lane / 16 * 8) + lane % 8 * pitch_;
    const auto visit_all = [&](auto* type) {
#pragma unroll
      for (int first = 0; first < Columns / 2; first += 8, line += offset(0, 16)) {
        visit(type, first, line);
      }
    };
    if (matrix_.type == tile::FloatType::kBf16) {
      visit_all(static_cast<__nv_bfloat16*>(nullptr));
    } else {
      visit_all(static_cast<__half*>(nullptr));
    }
  }

  /// Visits both ends of each piece that is in the window and in the matrix.
  template <class Visitor>
  AICF_DEVICE void for_each_piece(const Window& window, Visitor&& visit) const {
    const auto [row, column, batch] = window.origin;
    const uint32_t rows = max(0, min(window.end_row, matrix_.rows - row) - window.first_row);
    const uint32_t columns = max(0, min(window.columns, matrix_.columns - column));
    const uint32_t in_line = (by_columns_ ? rows : columns) / 8;
    const int64_t stride = by_columns_ ? matrix_.column_stride : matrix_.row_stride;
    uint16_t* shared = elements_ + offset(window.first_row, 0);
    uint16_t* global = matrix_.address<uint16_t>({row + window.first_row, column, batch});
#pragma unroll 2
    for (uint32_t index = threadIdx.x; index < rows * columns / 8; index += Threads) {
      __builtin_assume(index < Rows * Columns);
      const uint32_t line = tile::quotient(index, in_line);
      const uint32_t piece = index - line * in_line;
      visit(reinterpret_cast<Piece*>(shared + line * pitch_)[piece],
            reinterpret_cast<Piece*>(global + line * stride)[piece]);
    }
  }

  uint16_t* elements_;
  const tile::GlobalMatrix& matrix_;
  bool by_columns_;
  int pitch_;
};

}  // namespace aicf::tensor_core
