// reduce: sum, mean, max and min, over one axis or all.
#include <aicf/engine/reduce.cuh>
#include <aicf/sdk/reduction.hpp>

#include "variants.hpp"

namespace aicf::streaming {
namespace {

AicfReduceAttr attr_of(const sdk::Call& call) {
  return call.attr<AicfReduceAttr>(AICF_REDUCE_ATTR_INIT);
}

engine::ReducePlan plan_of(const sdk::Call& call) {
  int64_t axis = attr_of(call).axis;
  if (axis != AICF_ABSENT && axis < 0) axis += call.input(0).ndim;
  return {call.input(0), call.output(), axis, call.device()};
}

template <class Combine>
std::unique_ptr<sdk::Prepared> launcher_for(const sdk::Call& call) {
  engine::ReducePlan plan = plan_of(call);
  // The mean of nothing is 0 times infinity: NaN.
  const bool is_mean = attr_of(call).kind == AICF_REDUCE_MEAN;
  const auto scale = static_cast<float>(is_mean ? 1.0 / static_cast<double>(plan.terms) : 1.0);
  return engine::with_float_type(
      call.input(0).dtype, [&]<class T>(T) -> std::unique_ptr<sdk::Prepared> {
        return std::make_unique<engine::ReduceLauncher<Combine, T>>(std::move(plan), scale);
      });
}

class Reduce : public sdk::Variant {
  [[nodiscard]] sdk::Support supported(const sdk::Call& call) const override {
    return engine::support_for_floats(call, call.input(0), AICF_PRIORITY_TUNED);
  }

  [[nodiscard]] std::unique_ptr<sdk::Prepared> prepare(const sdk::Call& call) const override {
    switch (attr_of(call).kind) {
      case AICF_REDUCE_MAX: return launcher_for<engine::Max>(call);
      case AICF_REDUCE_MIN: return launcher_for<engine::Min>(call);
      default: return launcher_for<engine::Sum>(call);
    }
  }

  [[nodiscard]] uint64_t query_workspace(const sdk::Call& call) const override {
    return plan_of(call).workspace_floats * sizeof(float);
  }

  void launch(const sdk::Call& call) const override {
    call.prepared<engine::Launcher>().launch(call);
  }
};

}  // namespace

void add_reduce(sdk::Plugin& plugin) {
  plugin.add<Reduce>(
      {.name = "reduce",
       .op = "reduce",
       .device = AICF_DEVICE_CUDA,
       .flags = AICF_VARIANT_DETERMINISTIC | sdk::kNoDeviceState,
       .understands = sdk::kReduceFeatures,
       .samples = {"bf16:300001", "f32:3x100003 axis=1 kind=max", "f16:9000x40 axis=0 kind=mean",
                   "bf16:5x300x136 axis=1 kind=min", "f32:70x300@304,1+1"}});
}

}  // namespace aicf::streaming
