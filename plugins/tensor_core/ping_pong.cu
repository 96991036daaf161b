// A persistent kernel whose two warpgroups take whole tiles in turn, so that any epilogue hides
// behind the other's products. That pays when K is short or the epilogue is long.
#include "persistent.cuh"

namespace aicf::tensor_core {

template <class Config>
struct PingPong : Persistent<Config, 1> {
  using Base = Persistent<Config, 1>;

  static AICF_DEVICE void consume(const typename Base::Arguments& arguments,
                                  Pipeline<Config>& pipeline, WorkAhead /*ahead*/,
                                  typename Base::Writer writer, int warpgroup) {
    const WorkList& work_list = arguments.work_list;
    const int units = work_list.share().size();
    const tile::Turns turns(warpgroup);
    tile::wait_for_earlier_kernels();
    const float scale = arguments.epilogue.scale_at({});

    for (int index = warpgroup; index < units; index += 2) {
      const WorkTile work = work_list[index];
      const int steps = work.unit.steps.count();
      const bool is_last = index == units - 1;
      typename Base::Accumulator c(0);
      Base::begin(arguments, work, c);
      if (index > 0) {
        pipeline.skip(work_list.share()[index - 1].steps.count());  // the other's stages
        turns.wait();
      }
      multiply<Config>(pipeline, c, arguments.factors.form, steps, [&](int step) {
        if (step == steps - 1 && !is_last) turns.pass();
      });
      Base::end(arguments, work, c, scale, writer);
    }
    writer.finish();
  }
};

/// 128 × 192 is the largest tile that fits in the registers of one warpgroup.
std::vector<Kernel> ping_pong_kernels() {
  using enum Strategy;
  return {
      persistent_kernel<PingPong<Config<kPingPong, 128, 192, 2>>>(),
      persistent_kernel<PingPong<Config<kPingPong, 128, 128, 2>>>(),
  };
}

}  // namespace aicf::tensor_core
