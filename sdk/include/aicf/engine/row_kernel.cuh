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

/// The op's input number `Input`, from 1, which has an element for each position in a row, as a
/// norm's weight has. It may be optional.
template <int Input>
struct RowParameter {
  static_assert(Input >= 1 && Input <= kMaxRowParameters, "a row parameter is input 1 or 2");
  float if_absent;
};

template <class T>
struct RowOperands {
  const T* input;
  T* output;
  tile::Span<const T> parameters[kMaxRowParameters];  // with null data where absent
};

template <RowKind Kind>
struct GroupFor {
  using Type = LaneGroup;
};
template <>
struct GroupFor<RowKind::kColumn> {
  using Type = ColumnGroup;
};

/// One thread's part of a row. Every thread of the block makes the same calls.
template <class T, RowKind Kind>
class Row {
 public:
  AICF_DEVICE Row(const RowOperands<T>& operands, const RowLayout& layout, uint4* shared)
      : operands_(operands),
        layout_(layout),
        group_(shared, layout.blocks_per_row),
        slots_(reinterpret_cast<Vector*>(shared) + layout.scratch_vectors +
               threadIdx.y * blockDim.x + threadIdx.x) {
    const auto start = layout.rows.offsets(group_.index());
    const int length = group_.index() < layout.rows.count ? layout.length : 0;
    input_ = {operands.input + start.of[0], layout.length, layout.stride.of[0]};
    output_ = {operands.output + start.of[1], layout.length, layout.stride.of[1]};
    if constexpr (Kind == RowKind::kGeneral) {
      const int skipped = layout.frames_by_address ? tile::misalignment<kWidth>(input_.data) : 0;
      frame_ = Frame::of(length, skipped);
      kept_end_ = min(frame_.vectors, layout.kept_vectors * group_.size());
    } else if constexpr (Kind == RowKind::kOdd) {
      frame_ = Frame::of(length, tile::misalignment<kWidth>(input_.data)).with_margins();
      kept_end_ = frame_.vectors;
    } else {
      frame_ = kAligned ? Frame{0, length / kWidth, 0} : Frame::all_loose(length);
      kept_end_ = frame_.vectors;
    }
  }

  AICF_DEVICE int length() const { return layout_.length; }

  /// Brings the row in from global memory.
  AICF_DEVICE void fetch() {
    const T* body = input_.data + frame_.head;
    if (kVectorsAligned || (input_.stride == 1 && tile::misalignment<kWidth>(body) == 0)) {
      for_each_kept([&](Vector& slot, int at) { start_copy(slot, input_.data + at); });
    } else {
      for_each_kept([&](Vector& slot, int at) { slot = tile::load<kWidth>(input_, at); });
    }
    if (!kAligned && group_.lane() < frame_.loose) first_loose_ = read_loose(group_.lane());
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
  template <class Result, int... Inputs>
  AICF_DEVICE void write(const Result& result, RowParameter<Inputs>... parameters) {
    if constexpr (Kind != RowKind::kColumn) {
      write_vectors(result,
                    ParameterLoad(operands_.parameters[Inputs - 1], parameters.if_absent)...);
    }
    for_each_loose([&](float x, int at) {
      tile::store_element(output_.data + at * output_.stride, result(x, read(parameters, at)...));
    });
  }

 private:
  static constexpr bool kAligned = Kind == RowKind::kAligned;
  static constexpr bool kVectorsAligned = kAligned || Kind == RowKind::kOdd;  // and all kept
  static constexpr int kWidth = kVectorBytes / sizeof(T);
  static constexpr int kLooseInFlight = Kind == RowKind::kColumn ? 4 : 1;
  using Vector = tile::Vector<T, kWidth>;
  using Frame = RowFrame<int, kWidth>;

  /// One vector of a parameter on its way to registers.
  class ParameterLoad {
   public:
    AICF_DEVICE ParameterLoad(const tile::Span<const T>& span, float if_absent)
        : span_(span), pending_(Vector::of([&](int) { return if_absent; })) {}

    AICF_DEVICE void start(int at) {
      if (span_.data == nullptr) return;
      if (kAligned) {
        pending_.start_aligned(span_.data + at);
      } else if (Kind == RowKind::kOdd) {
        pending_.start_with_margins(span_.data + at);
      } else {
        pending_.start(span_, at);
      }
    }
    AICF_DEVICE Vector finish() const { return pending_.finish(); }

   private:
    const tile::Span<const T>& span_;
    tile::PendingLoad<T, kWidth> pending_;
  };

  template <class Result, class... Loads>
  AICF_DEVICE void write_vectors(const Result& result, Loads... loads) {
    if (group_.lane() >= frame_.vectors) return;
    const Vector* slot = slots_;
#pragma unroll 1
    for (int vector = group_.lane(); vector < frame_.vectors; vector += group_.size()) {
      const int at = frame_.start_of_vector(vector);
      (loads.start(at), ...);
      const Vector x =
          kVectorsAligned || vector < kept_end_ ? *slot : tile::load<kWidth>(input_, at);
      const auto values = tile::map(result, x, loads.finish()...);
      if (kVectorsAligned) {
        tile::store_aligned(output_.data + at, Vector::of([&](int i) { return values[i]; }));
      } else {
        tile::store(output_, at, values);
      }
      slot += blockDim.x * blockDim.y;
    }
  }

  static AICF_DEVICE void start_copy(Vector& slot, const T* source) {
    asm volatile("cp.async.cg.shared.global [%0], [%1], 16;" ::"r"(tile::shared_address(&slot)),
                 "l"(source)
                 : "memory");
  }

  template <int Input>
  AICF_DEVICE float read(RowParameter<Input> parameter, int at) const {
    const auto& span = operands_.parameters[Input - 1];
    if (span.data == nullptr) return parameter.if_absent;
    return tile::load_element(span.data + at * span.stride);
  }

  AICF_DEVICE float read_loose(int element) const {
    return tile::load_element(input_.data + frame_.position_of_loose(element) * input_.stride);
  }

  template <class Visitor>
  AICF_DEVICE void for_each_kept(const Visitor& visit) const {
    if constexpr (Kind != RowKind::kColumn) {
      Vector* slot = slots_;
#pragma unroll 1
      for (int vector = group_.lane(); vector < kept_end_; vector += group_.size()) {
        visit(*slot, frame_.start_of_vector(vector));
        slot += blockDim.x * blockDim.y;
      }
    }
  }

  /// The vectors of a row that is longer than shared memory.
  template <class Visitor>
  AICF_DEVICE void for_each_not_kept(const Visitor& visit) const {
    if constexpr (Kind == RowKind::kGeneral) {
#pragma unroll 1
      for (int vector = kept_end_ + group_.lane(); vector < frame_.vectors;
           vector += group_.size()) {
        const int at = frame_.start_of_vector(vector);
        visit(tile::load<kWidth>(input_, at), at);
      }
    }
  }

  template <class Visitor>
  AICF_DEVICE void for_each_loose(const Visitor& visit) const {
    if constexpr (!kAligned) {
      int element = group_.lane();
      if (element >= frame_.loose) return;
      visit(first_loose_, frame_.position_of_loose(element));
#pragma unroll kLooseInFlight
      for (element += group_.size(); element < frame_.loose; element += group_.size()) {
        visit(read_loose(element), frame_.position_of_loose(element));
      }
    }
  }

  const RowOperands<T>& operands_;
  const RowLayout& layout_;
  typename GroupFor<Kind>::Type group_;
  Vector* slots_;
  tile::Span<const T> input_;
  tile::Span<T> output_;
  Frame frame_;
  int kept_end_;       // the vectors before this one are in shared memory
  float first_loose_;  // kept too, since a thread seldom has more than one
};

// Left free, ptxas picks few registers, which was measured to pay on sm_90. Elsewhere it spills for
// it.
#if __CUDA_ARCH__ == 900
constexpr int kRowBlocksPerSm = 0;
#else
constexpr int kRowBlocksPerSm = 1;
#endif

template <class Function, class T, RowKind Kind>
__global__ void __launch_bounds__(kMaxThreads, kRowBlocksPerSm)
    row_kernel(const Function function, const __grid_constant__ RowOperands<T> operands,
               const __grid_constant__ RowLayout layout) {
  extern __shared__ uint4 shared_memory[];
  Row<T, Kind> row(operands, layout, shared_memory);
  tile::let_next_kernel_start();
  tile::wait_for_earlier_kernels();
  row.fetch();
  function(row);
}

}  // namespace aicf::engine
