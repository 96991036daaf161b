// The jobs of a persistent block. Finding one takes about a microsecond, for which the tensor cores
// would stand still, so the lanes of each warp find 32 at once.
#pragma once

#include "wgmma_stages.cuh"

namespace aicf::quantized {

/// A whole warp calls `visit(job)` on each, in order.
template <class Visitor>
AICF_DEVICE void for_each_job(const WgmmaArguments& arguments, const RunStart* table,
                              Visitor&& visit) {
  const int count = arguments.jobs.count(table);
  Job own{};
  int turn = 0;
#pragma unroll 1
  for (int index = tile::cluster_index(); index < count; index += tile::cluster_count()) {
    if (turn == 0) {
      const int ahead = index + tile::lane_index() * tile::cluster_count();
      own = arguments.jobs.at(ahead < count ? ahead : index, table);
      if (arguments.is_paired) own.first_column += tile::rank_in_cluster() * arguments.own_columns;
      own.rows |= own.expert << 16;
    }
    const auto of_turn = [&](int value) { return __shfl_sync(~0U, value, turn); };
    const int both = of_turn(own.rows);
    visit(Job{both >> 16, of_turn(own.first_row), both & 0xFFFF, of_turn(own.first_column)});
    turn = (turn + 1) % tile::kWarpSize;
  }
}

}  // namespace aicf::quantized
