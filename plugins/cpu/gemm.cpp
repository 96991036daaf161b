// GEMM. Each block of the output is one task, so threads never wait for each other. A task walks k
// in panels, which it copies into its own part of the workspace as float or double:
//
//   a ──copy──► a panel ──┐
//                         ├─ multiply_panels, tile by tile ─► sums ──epilogue──► out
//   b ──pack──► b panels ─┘
//
// Panels always start at the same k, so the bits depend on neither the blocks nor the threads.
#include "gemm_blocking.hpp"
#include "gemm_epilogue.hpp"
#include "variant.hpp"

namespace aicf::cpu {
namespace {

using sdk::Matrix;

/// Whether a matrix is quicker to read row by row than column by column.
bool prefers_rows(const Matrix& matrix) {
  return matrix.rows == 1 ||
         (matrix.columns > 1 && std::abs(matrix.column_stride) <= std::abs(matrix.row_stride));
}

template <class T>
class Block {
 public:
  Block(const sdk::Gemm& gemm, const Strips<T>& strips, const Blocking<T>& blocking, int64_t index,
        T* workspace)
      : gemm_(gemm),
        strips_(strips),
        batch_(index / blocking.across / blocking.down),
        row_(index / blocking.across % blocking.down * blocking.rows),
        column_(index % blocking.across * blocking.columns),
        rows_(std::min(blocking.rows, gemm.m - row_)),
        columns_(std::min(blocking.columns, gemm.n - column_)),
        sums_step_(blocking.columns + kPadding),
        sums_(workspace),
        b_(sums_ + blocking.sums_size()),
        a_(b_ + blocking.b_size()) {}

  void compute() {
    if (gemm_.k == 0) std::fill_n(sums_, rows_ * sums_step_, T{0});
    for (int64_t k = 0; k < gemm_.k; k += kPanelDepth) {
      const int64_t depth = std::min(kPanelDepth, gemm_.k - k);
      pack_b(part_of(gemm_.b, {batch_, k, column_}), depth);
      multiply(part_of(gemm_.a, {batch_, row_, k}), depth, k != 0);
    }
    for (int64_t row = 0; row < rows_; ++row) {
      finish_strip(gemm_, strips_, {batch_, row_ + row, column_}, sums_ + row * sums_step_,
                   columns_);
    }
  }

 private:
  static constexpr int64_t kPadding = Blocking<T>::kPadding;
  /// b is packed this many columns at a time. It divides every tile's width.
  static constexpr int64_t kGroup = 32 / sizeof(T);
  static constexpr int64_t kLookAhead = 2;  // lines

  /// Lays b out as one dense panel for each column of tiles. What lies past its last column is
  /// computed too, so it is cleared: stale subnormals would be slow.
  void pack_b(const Matrix& b, int64_t depth) {
    const int64_t width = strips_.tile_columns;
    if (columns_ % width != 0) {
      std::fill_n(b_ + columns_ / width * width * depth, width * depth, T{0});
    }
    prefers_rows(b) ? pack_rows(b, depth) : pack_columns(b.transposed(), depth);
  }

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

  /// a keeps its orientation, since the kernel reads it an element at a time. Rows are copied just
  /// before their use, and so stay in the first-level cache.
  void multiply(const Matrix& a, int64_t depth, bool accumulate) {
    const int64_t height = strips_.tile_rows;
    const int64_t padded_rows = sdk::round_up(rows_, height);
    const bool by_rows = prefers_rows(a);
    if (!by_rows) copy_a(a.transposed(), depth, rows_, depth, padded_rows);
    const int64_t row_step = by_rows ? depth + kPadding : 1;
    const int64_t depth_step = by_rows ? 1 : padded_rows + kPadding;
    for (int64_t row = 0; row < rows_; row += height) {
      if (by_rows) copy_a(part_of(a, {0, row, 0}), rows_ - row, depth, height, depth);
      int64_t upcoming = row + height;
      for (int64_t column = 0; column < columns_; column += strips_.tile_columns) {
        if (by_rows && upcoming < std::min(rows_, row + 2 * height)) {
          strips_.prefetch(row_of(a, upcoming++), depth);
        }
        strips_.multiply_panels({by_rows ? a_ : a_ + row, row_step, depth_step, b_ + column * depth,
                                 depth, sums_ + row * sums_step_ + column, sums_step_, accumulate});
      }
    }
  }

  const sdk::Gemm& gemm_;
  const Strips<T>& strips_;
  int64_t batch_, row_, column_;
  int64_t rows_, columns_;
  int64_t sums_step_;
  T* sums_;
  T* b_;
  T* a_;
};

/// Tiles are wide, so a narrow output is computed as its transpose. That gives the same bits, but
/// for the order in which two scales are applied.
sdk::Gemm arranged(const sdk::Call& call, int64_t group) {
  constexpr int64_t kNarrow = 8;
  sdk::Gemm gemm(call, group);
  gemm.fold_batches_into_rows();
  const bool has_both_scales = gemm.a_scale.present() && gemm.b_scale.present();
  if (gemm.n < kNarrow && gemm.m > gemm.n && !has_both_scales) gemm.transpose();
  return gemm;
}

class Gemm : public CpuVariant {
 public:
  using CpuVariant::CpuVariant;

  [[nodiscard]] uint64_t query_workspace(const sdk::Call& call) const override {
    const sdk::Gemm gemm = arranged(call, 0);
    return with_strips(call, [&]<class T>(const Strips<T>& strips) {
      return Blocking<T>(gemm, strips, pool().size()).bytes();
    });
  }

  void launch(const sdk::Call& call) const override {
    for (int64_t group = 0, groups = 1; group < groups; ++group) {
      const sdk::Gemm gemm = arranged(call, group);
      groups = gemm.groups;
      with_strips(call, [&](const auto& strips) { run(gemm, strips, call.workspace()); });
    }
  }

 private:
  template <class T>
  void run(const sdk::Gemm& gemm, const Strips<T>& strips, void* workspace) const {
    const Blocking<T> blocking(gemm, strips, pool().size());
    pool().run(blocking.blocks(), blocking.workers, [&](int64_t block, int worker) {
      T* own = static_cast<T*>(workspace) + worker * blocking.worker_size();
      Block<T>(gemm, strips, blocking, block, own).compute();
    });
  }
};

/// Needs no workspace: each strip of the output adds up multiples of the rows of b where they lie.
class DirectGemm : public CpuVariant {
 public:
  using CpuVariant::CpuVariant;

  [[nodiscard]] sdk::Support supported(const sdk::Call& call) const override {
    const sdk::Support support = CpuVariant::supported(call);
    return support.priority == AICF_UNSUPPORTED ? support : AICF_PRIORITY_FALLBACK;
  }

  void launch(const sdk::Call& call) const override {
    for (int64_t group = 0, groups = 1; group < groups; ++group) {
      const sdk::Gemm gemm(call, group);
      groups = gemm.groups;
      with_strips(call, [&](const auto& strips) {
        for_each(gemm.batches * gemm.m, gemm.n * std::min(gemm.k, kStrip), [&](int64_t row) {
          for_each_strip(gemm.n, [&](int64_t first, int64_t count) {
            compute(gemm, strips, {row / gemm.m, row % gemm.m, first}, count);
          });
        });
      });
    }
  }

 private:
  template <class T>
  static void compute(const sdk::Gemm& gemm, const Strips<T>& strips, Position at, int64_t count) {
    const Line a = row_of(part_of(gemm.a, {at.batch, at.row, 0}), 0);
    const Matrix b = part_of(gemm.b, {at.batch, 0, at.column});
    StripBuffer<T> sums, factors, terms;
    std::fill_n(sums.values, count, T{0});
    for_each_strip(gemm.k, [&](int64_t first, int64_t depth) {
      const T* a_values = strips.read(a.from(first), depth, factors.values);
      for (int64_t k = 0; k < depth; ++k) {
        const T* b_values = strips.read(row_of(b, first + k), count, terms.values);
        strips.rescale(b_values, 0, a_values[k], terms.values, count);
        strips.combine(Combine::kAdd, sums.values, terms.values, sums.values, count);
      }
    });
    finish_strip(gemm, strips, at, sums.values, count);
  }
};

}  // namespace

void add_gemm(sdk::Plugin& plugin, const SharedMachine& machine) {
  const std::string understands = std::string(sdk::kGemmFeatures) + " a_scale b_scale";
  sdk::VariantInfo info = variant_info(*machine, "gemm", understands);
  plugin.add<Gemm>(info, machine);
  info.name = "gemm_direct";
  plugin.add<DirectGemm>(info, machine);
}

}  // namespace aicf::cpu
