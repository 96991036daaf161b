// Short rows of odd length that lie back to back. Too few of their vectors are aligned for a row to
// be moved alone, so a block moves a run of rows as one flat array, and its groups work on them
// element by element in between. A thread has the same positions in every row, so it holds their
// parameters in registers.
//
//   global ──cp.async──► shared ──► registers ──reduce──► group ──► shared ──► global
#pragma once

#include <aicf/engine/group.cuh>
#include <aicf/engine/row_operands.cuh>

namespace aicf::engine {

/// One thread's part of such a row, with the interface of HeldRow. With `Lanes` known, each
/// element's address is a constant away from the row's.
template <class T, int Parameters, int Lanes>
class PackedRow {
 public:
  AICF_DEVICE PackedRow(const RowOperands<T>& operands, const RowLayout& layout, uint4* shared)
      : operands_(operands),
        length_(layout.length),
        run_(reinterpret_cast<T*>(shared)),
        row_(run_ + threadIdx.y * length_ + threadIdx.x),
        whole_(static_cast<unsigned>(length_) / (Lanes * kBatch)) {
    const int64_t first_row = int64_t{blockIdx.x} * layout.packed_rows;
    start_ = first_row * length_;
    rows_left_ = static_cast<int>(min(int64_t{layout.packed_rows}, layout.rows.count - first_row));
    elements_ = rows_left_ * length_;
  }

  AICF_DEVICE int length() const { return length_; }

  AICF_DEVICE void start() {
    const T* input = operands_.input + start_;
    for_each_piece([&](int at) { tile::start_copy(vector_at(at), input + at); },
                   [&](int at) { run_[at] = input[at]; });
    // In the last block, groups without a row work on zeros.
    const int end = sdk::round_up(rows_left_, kGroups) * length_;
#pragma unroll 1
    for (int at = elements_ + thread(); at < end; at += kPackedThreads) {
      tile::store_element(run_ + at, 0.0F);
    }
#pragma unroll
    for (int i = 0; i < Parameters; ++i) {
      const T* data = operands_.parameters[i].data;
      lacks_parameters_ |= data == nullptr;
      if (data == nullptr) continue;
      const T* first = data + threadIdx.x;
      for_each_slot([&](int slot, int at, bool exists) {
        parameters_[i][slot] = exists ? tile::load_element(first + at) : 0;
      });
    }
    tile::finish_copies();
    __syncthreads();
  }

  AICF_DEVICE void fetch() {
    for_each_slot([&](int slot, int at, bool exists) {
      x_[slot] = exists ? tile::load_element(row_ + at) : 0;
    });
  }

  /// After the block's last rows, this stores them all.
  AICF_DEVICE bool advance() {
    row_ += kGroups * length_;
    rows_left_ -= kGroups;
    if (rows_left_ > 0) return true;
    __syncthreads();
    T* output = operands_.output + start_;
    for_each_piece([&](int at) { tile::store_aligned(output + at, vector_at(at)); },
                   [&](int at) { output[at] = run_[at]; });
    return false;
  }

  template <class Combine, class Term>
  AICF_DEVICE float reduce(Combine combine, const Term& term) {
    float total = Combine::identity();
    for_each_slot([&](int slot, int /*at*/, bool exists) {
      const float more = combine(total, term(x_[slot]));
      total = exists ? more : total;
    });
    return combine_lanes<Lanes>(combine, total);
  }

  template <class Result, int... Inputs>
  AICF_DEVICE void write(const Result& result, RowParameter<Inputs>... parameters) {
    [[maybe_unused]] const auto stand_in = [&](int input, float if_absent) {
      if (operands_.parameters[input - 1].data != nullptr) return;
#pragma unroll
      for (float& value : parameters_[input - 1]) {
        asm volatile("mov.f32 %0, %1;" : "=f"(value) : "f"(if_absent));  // a branch, not selects
      }
    };
    if (lacks_parameters_) (stand_in(Inputs, parameters.if_absent), ...);
    for_each_slot([&](int slot, int at, bool exists) {
      T rounded;
      tile::store_element(&rounded, result(x_[slot], parameters_[Inputs - 1][slot]...));
      if (exists) row_[at] = rounded;
    });
  }

 private:
  static constexpr int kWidth = kVectorBytes / sizeof(T);
  static constexpr int kGroups = kPackedThreads / Lanes;
  static constexpr int kBatch = 4;  // slots that share a branch
  static constexpr int kLastBatch = kPackedSlots / kBatch - 1;

  static AICF_DEVICE int thread() { return threadIdx.y * Lanes + threadIdx.x; }

  AICF_DEVICE tile::Vector<T, kWidth>& vector_at(int at) const {
    return *reinterpret_cast<tile::Vector<T, kWidth>*>(run_ + at);
  }

  /// Shares the run out as vectors, and the last block's tail as elements.
  template <class OnVector, class OnElement>
  AICF_DEVICE void for_each_piece(const OnVector& on_vector, const OnElement& on_element) const {
    const int tail = elements_ & -kWidth;
#pragma unroll 4
    for (int at = thread() * kWidth; at < tail; at += kPackedThreads * kWidth) on_vector(at);
    if (tail + thread() < elements_) on_element(tail + thread());
  }

  /// Calls `visit(slot, at, exists)` for this thread's elements, `at` past its first. Only the last
  /// batch of slots may reach past the row, since it takes whatever the whole batches leave.
  template <class Visitor>
  AICF_DEVICE void for_each_slot(const Visitor& visit) const {
    const int rest = whole_ * kBatch * Lanes;
    const int left = length_ - rest - threadIdx.x;
#pragma unroll
    for (int i = 0; i < kBatch; ++i) {
      if (i == 1 && length_ - rest <= Lanes) break;  // as with a class token after whole batches
      visit(kLastBatch * kBatch + i, rest + i * Lanes, i * Lanes < left);
    }
#pragma unroll
    for (int batch = 0; batch < kLastBatch; ++batch) {
      if (batch >= whole_) break;
#pragma unroll
      for (int slot = batch * kBatch; slot < (batch + 1) * kBatch; ++slot) {
        visit(slot, slot * Lanes, true);
      }
    }
  }

  const RowOperands<T>& operands_;
  int length_;
  T* run_;
  T* row_;     // this thread's first element of the present one
  int whole_;  // batches that every lane has
  int64_t start_;
  int elements_;  // in the run
  int rows_left_;
  bool lacks_parameters_ = false;
  float x_[kPackedSlots];
  float parameters_[Parameters > 0 ? Parameters : 1][kPackedSlots];
};

}  // namespace aicf::engine
