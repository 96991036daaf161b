// The kernel of every op on rows. It fetches a row, and the op's functor then makes as many passes
// over it as it likes, and writes it.
#pragma once

#include <aicf/engine/column.cuh>
#include <aicf/engine/general_row.cuh>
#include <aicf/engine/held_row.cuh>
#include <aicf/engine/packed_row.cuh>

namespace aicf::engine {

template <class Function>
constexpr int kParametersOf = 0;
template <class Function>
  requires(Function::kParameters > 0)
constexpr int kParametersOf<Function> = Function::kParameters;

template <class Function, class T, RowKind Kind, int Lanes>
struct RowOf {
  using Type = HeldRow<T, kParametersOf<Function>, Kind == RowKind::kStaged>;
};
template <class Function, class T, int Lanes>
struct RowOf<Function, T, RowKind::kPacked, Lanes> {
  using Type = PackedRow<T, kParametersOf<Function>, Lanes>;
};
template <class Function, class T>
struct RowOf<Function, T, RowKind::kGeneral, 0> {
  using Type = GeneralRow<T>;
};
template <class Function, class T>
struct RowOf<Function, T, RowKind::kColumn, 0> {
  using Type = Column<T>;
};

/// This bounds a thread's registers: 1024 threads leave each 64, which are too few to hold
/// parameters, or to load them at any address or stride.
template <class Function, RowKind Kind>
constexpr int kRowThreadsPerSm =
    (Kind == RowKind::kGeneral || Kind == RowKind::kPacked) && kParametersOf<Function> > 0
        ? kMaxRowThreads
        : kMaxThreads;

/// Only kPacked is compiled for a number of lanes.
template <class Function, class T, RowKind Kind, int Lanes = 0>
__global__ void __launch_bounds__(kRowThreadsPerSm<Function, Kind>, 1)
    row_kernel(const Function function, const __grid_constant__ RowOperands<T> operands,
               const __grid_constant__ RowLayout layout) {
  extern __shared__ uint4 shared_memory[];
  tile::let_next_kernel_start();
  typename RowOf<Function, T, Kind, Lanes>::Type row(operands, layout, shared_memory);
  tile::wait_for_earlier_kernels();
  row.start();
  do {
    row.fetch();
    function(row);
  } while (row.advance());
}

}  // namespace aicf::engine
