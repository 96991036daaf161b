// A block's work units, each with the place of its tile.
#pragma once

#include <aicf/tile/scheduler.hpp>
#include <aicf/tile/threads.cuh>

#include "stream_k.hpp"

namespace aicf::tensor_core {

struct WorkTile {
  WorkUnit unit;
  tile::Coordinate origin;
};

struct WorkList {
  tile::Schedule<> schedule;
  StreamK stream_k;

  AICF_DEVICE StreamK::Share share() const { return {stream_k, tile::cluster_index()}; }
  AICF_DEVICE WorkTile tile_for(const WorkUnit& unit) const {
    return {unit, schedule.origin(unit.job, tile::rank_in_cluster())};
  }
  AICF_DEVICE WorkTile operator[](int index) const { return tile_for(share()[index]); }
};

/// Finding a work tile takes hundreds of cycles, in which the tensor cores would idle. So the lanes
/// of a warp find 32 at once.
class WorkAhead {
 public:
  AICF_DEVICE void look_from(const WorkList& work_list, int first) {
    mine_ = work_list.tile_for(work_list.share()[first + tile::lane_index()]);
  }

  /// One of those 32.
  AICF_DEVICE WorkTile operator[](int index) const {
    const auto of = [index](int value) { return __shfl_sync(~0U, value, index); };
    return {{of(mine_.unit.job), {of(mine_.unit.steps.first), of(mine_.unit.steps.last)}},
            {of(mine_.origin.row), of(mine_.origin.column), of(mine_.origin.batch)}};
  }

  /// For a caller that asks for each in turn.
  AICF_DEVICE WorkTile next(const WorkList& work_list, int index) {
    if (index > 0 && index % tile::kWarpSize == 0) [[unlikely]]
      look_from(work_list, index);
    return (*this)[index];
  }

 private:
  WorkTile mine_;
};

}  // namespace aicf::tensor_core
