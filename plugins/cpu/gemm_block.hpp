// One block of a product. It walks k in panels, which it copies into its own part of the workspace
// as float or double:
//
//   a ──copy──► a panel ──┐
//                         ├─ multiply_panels, tile by tile ─► sums
//   b ──pack──► b panels ─┘
#pragma once

#include "gemm_blocking.hpp"
#include "gemm_epilogue.hpp"

namespace aicf::cpu {

/// Whether a matrix is quicker to read row by row than column by column.
inline bool prefers_rows(const sdk::Matrix& matrix) {
  return matrix.rows == 1 ||
         (matrix.columns > 1 && std::abs(matrix.column_stride) <= std::abs(matrix.row_stride));
}

/// A factor for each `group` elements of each row of a, where a panel starts at element `first`.
struct GroupScales {
  sdk::Matrix values{};
  int64_t group = 1;
  int64_t first = 0;
};

/// Calls `body(group, begin, end)` for each group that meets the `count` elements from `first` on.
/// `begin` and `end` count from `first`.
template <class Body>
void for_each_group(int64_t first, int64_t count, int64_t size, const Body& body) {
  for (int64_t group = first / size; group * size < first + count; ++group) {
    body(group, std::max<int64_t>(group * size - first, 0),
         std::min((group + 1) * size - first, count));
  }
}

template <class T>
class Block {
 public:
  using Matrix = sdk::Matrix;

  Block(const Strips<T>& strips, const Blocking<T>& blocking, int64_t rows, int64_t columns,
        T* workspace)
      : strips_(strips),
        rows_(rows),
        columns_(columns),
        sums_step_(blocking.columns + kPadding),
        sums_(workspace),
        b_(sums_ + blocking.sums_size()),
        a_(b_ + blocking.b_size()) {}

  [[nodiscard]] T* sums(int64_t row) const { return sums_ + row * sums_step_; }
  void clear() { std::fill_n(sums_, rows_ * sums_step_, T{0}); }

  /// Of the tiles that start at `column`.
  [[nodiscard]] T* b_panel(int64_t column, int64_t depth) const { return b_ + column * depth; }

  /// Lays b out as one dense panel for each column of tiles. What lies past its last column is
  /// computed too, so it is cleared: stale subnormals would be slow.
  void pack_b(const Matrix& b, int64_t depth) {
    const int64_t width = strips_.tile_columns;
    if (columns_ % width != 0) {
      std::fill_n(b_ + columns_ / width * width * depth, width * depth, T{0});
    }
    prefers_rows(b) ? pack_rows(b, depth) : pack_columns(b.transposed(), depth);
  }

  /// a keeps its orientation, since the kernel reads it an element at a time. Rows are copied just
  /// before their use, and so stay in the first-level cache.
  void multiply(const Matrix& a, int64_t depth, bool accumulate, const GroupScales& scales = {}) {
    const int64_t height = strips_.tile_rows;
    const int64_t padded_rows = sdk::round_up(rows_, height);
    const bool by_rows = prefers_rows(a) || scales.values.present();
    if (!by_rows) copy_a(a.transposed(), depth, rows_, depth, padded_rows);
    const int64_t row_step = by_rows ? depth + kPadding : 1;
    const int64_t depth_step = by_rows ? 1 : padded_rows + kPadding;
    for (int64_t row = 0; row < rows_; row += height) {
      if (by_rows) copy_a(part_of(a, {0, row, 0}), rows_ - row, depth, height, depth);
      if (scales.values.present()) scale_a(scales, row, depth);
      const auto kernel = row + 1 == rows_ ? strips_.multiply_one_row : strips_.multiply_panels;
      int64_t upcoming = row + height;
      for (int64_t column = 0; column < columns_; column += strips_.tile_columns) {
        if (by_rows && upcoming < std::min(rows_, row + 2 * height)) {
          strips_.prefetch(row_of(a, upcoming++), depth);
        }
        kernel({by_rows ? a_ : a_ + row, row_step, depth_step, b_panel(column, depth), depth,
                sums(row) + column, sums_step_, accumulate});
      }
    }
  }

 private:
  static constexpr int64_t kPadding = Blocking<T>::kPadding;
  /// b is packed this many columns at a time. It divides every tile's width.
  static constexpr int64_t kGroup = 32 / sizeof(T);
  static constexpr int64_t kLookAhead = 2;  // lines

  void pack_rows(const Matrix& b, int64_t depth) {
    const int64_t width = strips_.tile_columns;
    StripBuffer<T> buffer;
    for (int64_t k = 0; k < depth; ++k) {
      const T* values = strips_.read(row_of(b, k), columns_, buffer.values);
      if (k + kLookAhead < depth) strips_.prefetch(row_of(b, k + kLookAhead), columns_);
      for (int64_t first = 0; first < columns_; first += width) {
        T* packed = b_ + first * depth + k * width;
        if (first + width > columns_) {
          std::copy(values + first, values + columns_, packed);
          break;
        }
        for (int64_t i = 0; i < width; i += kGroup)
          std::memcpy(packed + i, values + first + i, kGroup * sizeof(T));
      }
    }
  }

  /// Several columns at once, so that their reads overlap and their writes share cache lines.
  void pack_columns(const Matrix& columns, int64_t depth) {
    const int64_t width = strips_.tile_columns;
    T buffers[kGroup][kPanelDepth + kPadding];
    for (int64_t first = 0; first < columns_; first += kGroup) {
      const T* values[kGroup];
      for (int64_t i = 0; i < kGroup; ++i) {
        const Line column = row_of(columns, std::min(first + i, columns_ - 1));
        values[i] = strips_.read(column, depth, buffers[i]);
      }
      T* packed = b_ + first / width * width * depth + first % width;
      for (int64_t k = 0; k < depth; ++k) {
        T row[kGroup];
        for (int64_t i = 0; i < kGroup; ++i) row[i] = values[i][k];
        std::copy_n(row, kGroup, packed + k * width);
      }
    }
  }

  /// Copies `lines` rows of `length`, and pads them with zeros to `padded_lines` of
  /// `padded_length`.
  void copy_a(const Matrix& a, int64_t lines, int64_t length, int64_t padded_lines,
              int64_t padded_length) {
    for (int64_t line = 0; line < padded_lines; ++line) {
      T* copy = a_ + line * (padded_length + kPadding);
      if (line + kLookAhead < std::min(lines, padded_lines))
        strips_.prefetch(row_of(a, line + kLookAhead), length);
      if (line < lines) strips_.copy(row_of(a, line), length, copy);
      std::fill(copy + (line < lines ? length : 0), copy + padded_length, T{0});
    }
  }

  /// Scales the copied rows of one tile.
  void scale_a(const GroupScales& scales, int64_t row, int64_t depth) {
    for (int64_t line = 0; line < std::min(strips_.tile_rows, rows_ - row); ++line) {
      T* copy = a_ + line * (depth + kPadding);
      for_each_group(scales.first, depth, scales.group, [&](int64_t group, int64_t k, int64_t end) {
        T scale = 0;
        strips_.copy(row_of(scales.values, row + line).from(group), 1, &scale);
        strips_.rescale(copy + k, 0, scale, copy + k, end - k);
      });
    }
  }

  const Strips<T>& strips_;
  int64_t rows_, columns_;
  int64_t sums_step_;
  T* sums_;
  T* b_;
  T* a_;
};

}  // namespace aicf::cpu
