// A group of threads copies a row into shared memory, where each thread owns the vectors that it
// copied and so needs no barrier. The op then makes as many passes as it likes, and writes the row.
//
//   global ──cp.async──► shared ──reduce──► group ──reduce──► group ──write──► global
//
// Shared memory holds four times what registers could spare, so enough rows are in flight to hide
// the waits of the others, and one kernel serves every length.
#pragma once

#include <aicf/engine/group.cuh>
#include <aicf/tile/overlap.cuh>
#include <aicf/tile/vector.cuh>

namespace aicf::engine {

/// The op's input number `input`, from 1, which has an element for each position in a row, as a
/// norm's weight has. It may be optional.
struct RowParameter {
  int input;
  float if_absent;
};

template <class T>
struct RowOperands {
  const T* input;
  T* output;
  tile::Span<const T> parameters[kMaxRowParameters];  // with null data where absent
};

/// One thread's part of a row. Every thread of the group makes the same calls.
template <class T, class Group>
class Row {
 public:
  static constexpr int kWidth = kVectorBytes / sizeof(T);
  using Vector = tile::Vector<T, kWidth>;

  AICF_DEVICE Row(const RowOperands<T>& operands, const RowLayout& layout, Vector* shared)
      : operands_(operands),
        layout_(layout),
        group_(layout.blocks_per_row),
        slots_(shared + threadIdx.y * blockDim.x + threadIdx.x) {
    const auto start = layout.rows.offsets(group_.index());
    const int length = group_.index() < layout.rows.count ? layout.length : 0;
    input_ = {operands.input + start.of[0], length, layout.stride.of[0]};
    output_ = {operands.output + start.of[1], length, layout.stride.of[1]};
    const int skipped = layout.frames_by_address ? tile::misalignment<kWidth>(input_.data) : 0;
    frame_ = Group::kTakesVectors ? Frame::of(length, skipped) : Frame::all_loose(length);
    kept_end_ = min(frame_.vectors, layout.kept_vectors * group_.size());
  }

  AICF_DEVICE int length() const { return layout_.length; }

  /// Brings the row in from global memory.
  AICF_DEVICE void fetch() {
    const T* body = input_.data + frame_.head;
    if (input_.stride == 1 && tile::misalignment<kWidth>(body) == 0) {
      for_each_kept([&](Vector& slot, int at) { start_copy(slot, input_.data + at); });
    } else {
      for_each_kept([&](Vector& slot, int at) { slot = tile::load<kWidth>(input_, at); });
    }
    if (group_.lane() < frame_.loose) first_loose_ = read_loose(group_.lane());
    group_.wait_for_peers();
    asm volatile("cp.async.wait_all;" ::: "memory");
  }

  /// Combines `term(x)` over the row's elements x.
  template <class Combine, class Term>
  AICF_DEVICE float reduce(Combine combine, const Term& term) {
    float total = Combine::identity();
    const auto add = [&](const Vector vector, int /*at*/) {
      total = combine(total, tile::fold(combine, tile::map(term, vector)));
    };
    for_each_kept(add);
    for_each_not_kept(add);
    for_each_loose([&](float x, int /*at*/) { total = combine(total, term(x)); });
    return group_.combine(combine, total);
  }

  /// Writes `result(x, p...)` for each element x, and the parameters' elements p at its position.
  template <class Result, class... Parameters>
  AICF_DEVICE void write(const Result& result, const Parameters&... parameters) {
    const auto write_masked = [&](const Vector vector, int at) {
      tile::store(output_, at, tile::map(result, vector, read<false>(parameters, at)...));
    };
    if (layout_.aligned) {
      for_each_kept([&](const Vector vector, int at) {
        const auto values = tile::map(result, vector, read<true>(parameters, at)...);
        tile::store_aligned(output_.data + at, Vector::of([&](int i) { return values[i]; }));
      });
    } else {
      for_each_kept(write_masked);
    }
    for_each_not_kept(write_masked);
    for_each_loose([&](float x, int at) {
      tile::store_element(output_.data + at * output_.stride,
                          result(x, read_one(parameters, at)...));
    });
  }

 private:
  using Frame = RowFrame<int, kWidth>;
  static constexpr int kLooseInFlight = Group::kTakesVectors ? 1 : 4;

  static AICF_DEVICE void start_copy(Vector& slot, const T* source) {
    const auto address = static_cast<uint32_t>(__cvta_generic_to_shared(&slot));
    asm volatile("cp.async.cg.shared.global [%0], [%1], 16;" ::"r"(address), "l"(source)
                 : "memory");
  }

  template <bool Aligned>
  AICF_DEVICE Vector read(RowParameter parameter, int at) const {
    const auto& span = operands_.parameters[parameter.input - 1];
    if (span.data == nullptr) return Vector::of([&](int) { return parameter.if_absent; });
    return Aligned ? tile::load_aligned<kWidth>(span.data + at) : tile::load<kWidth>(span, at);
  }

  AICF_DEVICE float read_one(RowParameter parameter, int at) const {
    const auto& span = operands_.parameters[parameter.input - 1];
    if (span.data == nullptr) return parameter.if_absent;
    return tile::load_element(span.data + at * span.stride);
  }

  AICF_DEVICE float read_loose(int element) const {
    return tile::load_element(input_.data + frame_.position_of_loose(element) * input_.stride);
  }

  template <class Visitor>
  AICF_DEVICE void for_each_kept(const Visitor& visit) const {
    Vector* slot = slots_;
#pragma unroll 1
    for (int vector = group_.lane(); Group::kTakesVectors && vector < kept_end_;
         vector += group_.size()) {
      visit(*slot, frame_.start_of_vector(vector));
      slot += blockDim.x * blockDim.y;
    }
  }

  /// The vectors of a row that is longer than shared memory.
  template <class Visitor>
  AICF_DEVICE void for_each_not_kept(const Visitor& visit) const {
#pragma unroll 1
    for (int vector = kept_end_ + group_.lane(); Group::kTakesVectors && vector < frame_.vectors;
         vector += group_.size()) {
      const int at = frame_.start_of_vector(vector);
      visit(tile::load<kWidth>(input_, at), at);
    }
  }

  template <class Visitor>
  AICF_DEVICE void for_each_loose(const Visitor& visit) const {
    int element = group_.lane();
    if (element >= frame_.loose) return;
    visit(first_loose_, frame_.position_of_loose(element));
#pragma unroll kLooseInFlight
    for (element += group_.size(); element < frame_.loose; element += group_.size()) {
      visit(read_loose(element), frame_.position_of_loose(element));
    }
  }

  const RowOperands<T>& operands_;
  const RowLayout& layout_;
  Group group_;
  Vector* slots_;
  tile::Span<const T> input_;
  tile::Span<T> output_;
  Frame frame_;
  int kept_end_;       // the vectors before this one are in shared memory
  float first_loose_;  // kept too, since a thread seldom has more than one
};

template <class Function, class T, class Group>
__global__ void __launch_bounds__(kMaxThreads)
    row_kernel(const Function function, const __grid_constant__ RowOperands<T> operands,
               const __grid_constant__ RowLayout layout) {
  extern __shared__ uint4 shared_memory[];
  auto* shared = reinterpret_cast<typename Row<T, Group>::Vector*>(shared_memory);
  Row<T, Group> row(operands, layout, shared);
  tile::let_next_kernel_start();
  tile::wait_for_earlier_kernels();
  row.fetch();
  function(row);
}

}  // namespace aicf::engine
