// Persistent kernels whose warpgroups share each tile, 64 rows to each. They have the largest
// tiles, which load the least for each product.
#pragma once

#include "persistent.cuh"

namespace aicf::tensor_core {

/// The tensor cores never wait between two tiles: the next one's place is known ahead, and this
/// one's store goes on behind the next one's products.
template <class Config>
struct Cooperative : Persistent<Config, Config::kWarpgroups> {
  using Base = Persistent<Config, Config::kWarpgroups>;

  /// Of two warpgroups, the first finishes kLead stages before the second, so that each one's
  /// epilogue overlaps with the other's products. They meet once in a tile to make it so.
  static constexpr bool kStaggers = Config::kWarpgroups == 2;
  static constexpr int kLead = 2;
  static constexpr int kLastLead = 3;  // it need not leave stages free for a next tile
  /// More than the ring holds, so that the first cannot pass twice before the second has waited.
  static constexpr int kStepsToStagger = Pipeline<Config>::depth_for(tile::kMaxSharedBytes) + 1;
  static_assert(!kStaggers || Base::kStages > kLastLead);

  static AICF_DEVICE void consume(const typename Base::Arguments& arguments,
                                  Pipeline<Config>& pipeline, WorkAhead ahead,
                                  typename Base::Writer writer, int warpgroup) {
    const int units = arguments.work_list.share().size();
    const tile::Turns turns(warpgroup);
    tile::wait_for_earlier_kernels();
    const float scale = arguments.epilogue.scale_at({});

    for (int index = Base::team_of(warpgroup); index < units; ++index) {
      const WorkTile work = ahead.next(arguments.work_list, index);
      const int steps = work.unit.steps.count();
      const bool is_last = index == units - 1;
      typename Base::Accumulator c(Base::first_row_of(warpgroup));
      Base::begin(arguments, work, c);
      const int lead = is_last ? kLastLead : kLead;
      const int meets_at = steps < kStepsToStagger + 2 * lead ? -1 : steps - 1 - warpgroup * lead;
      multiply<Config>(pipeline, c, arguments.factors.form, steps, [&](int step) {
        if (kStaggers && step == meets_at) warpgroup == 0 ? turns.pass() : turns.wait();
        if (step % 2 == 1) writer.continue_store();
      });
      writer.complete_store();
      Base::end(arguments, work, c, scale, writer, !is_last);
    }
    writer.finish();
  }
};

/// Stores each tile before it starts the next. That suits one warpgroup, whose SM has a second
/// block to run meanwhile, and fp8, whose warpgroups alternate anyway and have no register to
/// spare.
template <class Config>
struct Sequential : Persistent<Config, Config::kWarpgroups> {
  using Base = Persistent<Config, Config::kWarpgroups>;

  static AICF_DEVICE void consume(const typename Base::Arguments& arguments,
                                  Pipeline<Config>& pipeline, WorkAhead ahead,
                                  typename Base::Writer writer, int warpgroup) {
    const WorkList& work_list = arguments.work_list;
    const int units = work_list.share().size();
    tile::wait_for_earlier_kernels();
    const float scale = arguments.epilogue.scale_at({});

    for (int index = Base::team_of(warpgroup); index < units; ++index) {
      const WorkTile work =
          Config::kInputs == Inputs::kFp8 ? work_list[index] : ahead.next(work_list, index);
      const int steps = work.unit.steps.count();
      typename Base::Accumulator c(Base::first_row_of(warpgroup));
      Base::begin(arguments, work, c);
      multiply<Config>(pipeline, c, arguments.factors.form, steps, [](int) {});
      Base::end(arguments, work, c, scale, writer);
    }
    writer.finish();
  }
};

template <class Config>
Kernel cooperative_kernel() {
  if constexpr (Config::kWarpgroups > 1 && Config::kInputs != Inputs::kFp8) {
    return persistent_kernel<Cooperative<Config>>();
  } else {
    return persistent_kernel<Sequential<Config>>();
  }
}

}  // namespace aicf::tensor_core
