// Rows that lie side by side, as the columns of a matrix do. A block copies a strip of them into
// shared memory line by line, and each thread then works down one column. The blocks of a cluster
// cut the strip across.
//
//            x ──►
//   block 0  ┌────────┐ y = 0, 1, ..., 0, 1, ...
//   block 1  ├────────┤
//            └────────┘
#pragma once

#include <aicf/engine/group.cuh>
#include <aicf/engine/row_operands.cuh>
#include <aicf/tile/overlap.cuh>

namespace aicf::engine {

/// One thread's part of such a row, with the interface of Row.
template <class T>
class Column {
 public:
  AICF_DEVICE Column(const RowOperands<T>& operands, const RowLayout& layout, uint4* shared)
      : operands_(operands),
        layout_(layout),
        group_(shared, layout.blocks_per_row),
        strip_(reinterpret_cast<T*>(shared + layout.scratch_bytes / kVectorBytes)) {
    const int share = (layout.length + group_.blocks() - 1) >> (31 - __clz(group_.blocks()));
    first_line_ = group_.rank() * share;
    lines_in_block_ = min(share, layout.length - first_line_);
    const int64_t row = group_.first_index_in_block() + threadIdx.x;
    lines_ = row < layout.rows.count ? lines_in_block_ : 0;
    const auto start = layout.rows.offsets(row);
    input_ = operands.input + start.of[0] + first_line_ * layout.stride.of[0];
    output_ = operands.output + start.of[1] + first_line_ * layout.stride.of[1];
  }

  AICF_DEVICE int length() const { return layout_.length; }

  AICF_DEVICE void start() const {}

  AICF_DEVICE void fetch() {
    if (layout_.copies_vectors) {
      copy_vectors();
    } else {
      copy_elements();
    }
    group_.wait_for_peers();
  }

  AICF_DEVICE bool advance() const { return false; }

  template <class Combine, class Term>
  AICF_DEVICE float reduce(Combine combine, const Term& term) {
    float total = Combine::identity();
    for_each([&](float x, int /*line*/) { total = combine(total, term(x)); });
    return group_.combine(combine, total);
  }

  template <class Result, int... Inputs>
  AICF_DEVICE void write(const Result& result, RowParameter<Inputs>... parameters) {
    T* target = output_ + threadIdx.y * layout_.stride.of[1];
    const int64_t step = blockDim.y * layout_.stride.of[1];
    for_each([&](float x, [[maybe_unused]] int line) {
      tile::store_element(target, result(x, operands_.read(parameters, first_line_ + line)...));
      target += step;
    });
  }

 private:
  static constexpr int kWidth = kVectorBytes / sizeof(T);
  static constexpr int kInFlight = 4;
  using Vector = tile::Vector<T, kWidth>;

  AICF_DEVICE unsigned thread() const { return threadIdx.y * blockDim.x + threadIdx.x; }
  AICF_DEVICE unsigned threads() const { return blockDim.x * blockDim.y; }

  AICF_DEVICE void copy_vectors() const {
    const unsigned in_line = blockDim.x / kWidth;
    const int64_t row = group_.first_index_in_block() + (thread() & (in_line - 1)) * kWidth;
    const int end = row < layout_.rows.count ? min(lines_in_block_, layout_.kept) : 0;
    const int step = blockDim.y * kWidth;
    int line = thread() >> (31 - __clz(in_line));
    const T* source = operands_.input + layout_.rows.offsets(row).of[0] +
                      (first_line_ + line) * layout_.stride.of[0];
    auto* slot = reinterpret_cast<Vector*>(strip_) + thread();
#pragma unroll 1
    for (; line < end; line += step, source += step * layout_.stride.of[0], slot += threads()) {
      tile::start_copy(*slot, source);
    }
    tile::finish_copies();
    __syncthreads();
  }

  AICF_DEVICE void copy_elements() const {
    using Bits = tile::Bits<T>;
    auto* slot = reinterpret_cast<Bits*>(strip_) + thread();
    const int end = min(lines_, layout_.kept);
#pragma unroll 1
    for (int first = threadIdx.y; first < end; first += 2 * kInFlight * blockDim.y) {
      Bits values[2 * kInFlight];
#pragma unroll
      for (int i = 0; i < 2 * kInFlight; ++i) {
        const int line = first + i * blockDim.y;
        if (line < end)
          values[i] = reinterpret_cast<const Bits*>(input_)[line * layout_.stride.of[0]];
      }
#pragma unroll
      for (int i = 0; i < 2 * kInFlight; ++i, slot += threads()) {
        if (static_cast<int>(first + i * blockDim.y) < end) *slot = values[i];
      }
    }
  }

  template <class Visitor>
  AICF_DEVICE void for_each(const Visitor& visit) const {
    const T* slot = strip_ + thread();
    const int kept = min(lines_, layout_.kept);
    const int step = blockDim.y;
    int line = threadIdx.y;
#pragma unroll 1
    for (; line + (kInFlight - 1) * step < kept; line += kInFlight * step) {
      float values[kInFlight];
#pragma unroll
      for (int i = 0; i < kInFlight; ++i, slot += threads()) values[i] = tile::load_element(slot);
#pragma unroll
      for (int i = 0; i < kInFlight; ++i) visit(values[i], line + i * step);
    }
#pragma unroll 1
    for (; line < kept; line += step, slot += threads()) visit(tile::load_element(slot), line);
#pragma unroll 1
    for (; line < lines_; line += kInFlight * step) {
      float values[kInFlight];
#pragma unroll
      for (int i = 0; i < kInFlight; ++i) {
        values[i] =
            tile::load_element(input_ + min(line + i * step, lines_ - 1) * layout_.stride.of[0]);
      }
#pragma unroll
      for (int i = 0; i < kInFlight; ++i) {
        if (line + i * step < lines_) visit(values[i], line + i * step);
      }
    }
  }

  const RowOperands<T>& operands_;
  const RowLayout& layout_;
  ColumnGroup group_;
  T* strip_;
  const T* input_;  // this thread's row, from the block's first line on
  T* output_;
  int first_line_;
  int lines_in_block_;
  int lines_;  // as many, or 0 past the last row
};

}  // namespace aicf::engine
