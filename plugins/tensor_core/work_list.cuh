// A block's legs, each with the place of its tile.
#pragma once

#include <aicf/tile/scheduler.hpp>
#include <aicf/tile/threads.cuh>

#include "stream_k.hpp"

namespace aicf::tensor_core {

struct Stop {
  Leg leg;
  tile::Coordinate origin;
};

struct WorkList {
  tile::Schedule<> schedule;
  StreamK stream_k;

  AICF_DEVICE StreamK::Route route() const { return {stream_k, tile::cluster_index()}; }
  AICF_DEVICE Stop stop_for(const Leg& leg) const {
    return {leg, schedule.origin(leg.job, tile::rank_in_cluster())};
  }
};

/// Working out a stop takes hundreds of cycles, in which the tensor cores would idle. So the lanes
/// of a warp work out 32 at once.
class StopsAhead {
 public:
  AICF_DEVICE void look_from(const WorkList& work_list, int first) {
    mine_ = work_list.stop_for(work_list.route()[first + tile::lane_index()]);
  }

  /// One of those 32.
  AICF_DEVICE Stop operator[](int index) const {
    const auto of = [index](int value) { return __shfl_sync(~0U, value, index); };
    return {{of(mine_.leg.job), {of(mine_.leg.steps.first), of(mine_.leg.steps.last)}},
            {of(mine_.origin.row), of(mine_.origin.column), of(mine_.origin.batch)}};
  }

  /// For a caller that asks for each stop in turn.
  AICF_DEVICE Stop next(const WorkList& work_list, int index) {
    if (index > 0 && index % tile::kWarpSize == 0) [[unlikely]]
      look_from(work_list, index);
    return (*this)[index];
  }

 private:
  Stop mine_;
};

}  // namespace aicf::tensor_core
