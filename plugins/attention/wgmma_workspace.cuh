// What the Hopper prefill kernel needs in its workspace, and the small kernels that put it there.
#pragma once

#include <aicf/tile.cuh>

#include "mask_spans.hpp"
#include "plan.hpp"

namespace aicf::attention {

/// The spans follow the counter. Either may be absent.
struct Workspace {
  uint32_t* drawn = nullptr;
  MaskSpans spans;
};

/// A workspace does not start at zero.
static __global__ void reset_counter(uint32_t* counter) {
  tile::let_next_kernel_start();
  tile::wait_for_earlier_kernels();
  *counter = 0;
}

constexpr int kSpanWarps = 4;

/// A warp reads each row of the mask. It resets the counter too, which saves a launch.
static __global__ void __launch_bounds__(kSpanWarps* tile::kWarpSize)
    find_spans(Workspace workspace, sdk::Heads mask, int keys) {
  constexpr int kLoads = 32;  // that a lane has in flight
  tile::let_next_kernel_start();
  tile::wait_for_earlier_kernels();
  const int index = static_cast<int>(blockIdx.x) * kSpanWarps + tile::warp_index();
  if (index >= workspace.spans.count()) return;
  const uint8_t* row = static_cast<uint8_t*>(mask.data) + workspace.spans.row_offset(mask, index);
  Span own;
  for (int first = tile::lane_index(); first < keys; first += kLoads * tile::kWarpSize) {
    uint8_t shows[kLoads];
#pragma unroll
    for (int i = 0; i < kLoads; ++i) {
      shows[i] = i * tile::kWarpSize < keys - first ? (row + first)[i * tile::kWarpSize] : 0;
    }
#pragma unroll
    for (int i = 0; i < kLoads; ++i) {
      if (shows[i] != 0) own.show(first + i * tile::kWarpSize);
    }
  }
  const Span span{{__reduce_min_sync(~0U, own.keys.first), __reduce_max_sync(~0U, own.keys.end)},
                  static_cast<int>(__reduce_add_sync(~0U, own.shown))};
  if (tile::lane_index() != 0) return;
  workspace.spans[index] = span;
  if (index == 0 && workspace.drawn != nullptr) *workspace.drawn = 0;
}

inline Workspace fill_workspace(const sdk::Call& call, const sdk::Attention& attention,
                                const Plan& plan) {
  auto* words = static_cast<uint32_t*>(call.workspace());
  Workspace workspace;
  if (plan.draws_jobs) workspace.drawn = words++;
  if (plan.finds_spans) {
    workspace.spans = MaskSpans(attention, words);
    const auto blocks = static_cast<unsigned>(sdk::ceil_div(workspace.spans.count(), kSpanWarps));
    sdk::launch_kernel(call, find_spans,
                       {.grid = blocks, .block = kSpanWarps * tile::kWarpSize, .overlap = true},
                       workspace, attention.mask, static_cast<int>(attention.keys));
  } else if (plan.draws_jobs) {
    sdk::launch_kernel(call, reset_counter, {.grid = 1, .block = 1, .overlap = true},
                       workspace.drawn);
  }
  return workspace;
}

}  // namespace aicf::attention
