// The kernel of every op on rows. It fetches a row, and the op's functor then makes as many passes
// over it as it likes, and writes it.
#pragma once

#include <aicf/engine/column.cuh>
#include <aicf/engine/general_row.cuh>
#include <aicf/engine/held_row.cuh>

namespace aicf::engine {

template <class Function>
constexpr int kParametersOf = 0;
template <class Function>
  requires(Function::kParameters > 0)
constexpr int kParametersOf<Function> = Function::kParameters;

template <class Function, class T, RowKind Kind>
struct RowOf {
  using Type = HeldRow<T, kParametersOf<Function>, Kind == RowKind::kStaged>;
};
template <class Function, class T>
struct RowOf<Function, T, RowKind::kGeneral> {
  using Type = GeneralRow<T>;
};
template <class Function, class T>
struct RowOf<Function, T, RowKind::kColumn> {
  using Type = Column<T>;
};

/// Two blocks leave a thread 64 registers, too few to load parameters at any address or stride.
template <class Function, RowKind Kind>
constexpr int kRowBlocksPerSm = Kind == RowKind::kGeneral && kParametersOf<Function> > 0 ? 1 : 2;

template <class Function, class T, RowKind Kind>
__global__ void __launch_bounds__(kMaxRowThreads, kRowBlocksPerSm<Function, Kind>)
    row_kernel(const Function function, const __grid_constant__ RowOperands<T> operands,
               const __grid_constant__ RowLayout layout) {
  extern __shared__ uint4 shared_memory[];
  tile::let_next_kernel_start();
  typename RowOf<Function, T, Kind>::Type row(operands, layout, shared_memory);
  tile::wait_for_earlier_kernels();
  row.start();
  do {
    row.fetch();
    function(row);
  } while (row.advance());
}

}  // namespace aicf::engine
