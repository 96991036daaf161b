// The elementwise engine: a functor becomes a variant for any rank, strides and broadcasting.
//
//   struct Add {
//     static constexpr int kInputs = 2;
//     __device__ float operator()(float a, float b) const { return a + b; }
//   };
//   aicf::engine::add_elementwise<Add>(plugin, {.name = "add", .op = "add"});
#pragma once

#include <aicf/engine/elementwise_kernels.cuh>
#include <aicf/engine/elementwise_plan.hpp>
#include <aicf/engine/launch.cuh>

namespace aicf::engine {

/// Runs a function from inputs of type `In` to an output of type `Out`.
template <class Function, class Out, class In>
class ElementwiseLauncher : public Launcher {
 public:
  explicit ElementwiseLauncher(const sdk::Call& call)
      : plan_(operands_of(call)),
        shape_{.grid = grid_of(plan_.blocks),
               .block = dim3(plan_.threads_x, plan_.threads_y),
               .shared_bytes = plan_.strategy == ElementwiseStrategy::kTiles ? kTilesBytes : 0,
               .overlap = true} {
    with_kernel([](auto kernel, const auto&) { sdk::load_kernel(kernel, kTilesBytes); });
  }

  void launch(const sdk::Call& call) const override {
    for (int64_t launch = 0; launch < plan_.outer.launches(); ++launch) {
      const auto start = plan_.outer.start_of(launch);
      Op op{function_for<Function>(call), static_cast<Out*>(call.output().data) + start.of[0], {}};
      for (int i = 0; i < Op::kInputs; ++i) {
        op.inputs[i] = static_cast<const In*>(call.input(i).data) + start.of[i + 1];
      }
      with_kernel([&](auto kernel, const auto& layout) {
        sdk::launch_kernel(call, kernel, shape_, op, layout);
      });
    }
  }

 private:
  using Op = ElementwiseOp<Function, Out, In>;
  static constexpr size_t kTilesBytes =
      Op::kInputs * sizeof(In) * Op::kConfig.tile_side * Op::kConfig.tile_side;

  static auto operands_of(const sdk::Call& call) {
    std::array<const TensorDesc*, Op::kOperands> tensors{&call.output()};
    for (int i = 0; i < Op::kInputs; ++i) tensors[i + 1] = &call.input(i);
    return tensors;
  }

  template <class Visitor>
  void with_kernel(const Visitor& visit) const {
    switch (plan_.strategy) {
      case ElementwiseStrategy::kDense: return visit(dense_kernel<Op>, plan_.runs.length);
      case ElementwiseStrategy::kRuns: return visit(runs_kernel<Op>, plan_.runs);
      case ElementwiseStrategy::kTiles: return visit(tiles_kernel<Op>, plan_.tiles);
    }
  }

  ElementwisePlan<Op::kOperands> plan_;
  sdk::LaunchShape shape_;
};

/// A variant whose inputs broadcast to its output, all in one of f32, f16 and bf16.
template <class Function>
class Elementwise : public sdk::Variant {
 public:
  [[nodiscard]] sdk::Support supported(const sdk::Call& call) const override {
    for (int i = 0; i < Function::kInputs; ++i) {
      if (call.input(i).dtype != call.output().dtype) return sdk::unsupported("takes one dtype");
    }
    return support_for_floats(call, call.output(), AICF_PRIORITY_TUNED);
  }

  [[nodiscard]] std::unique_ptr<sdk::Prepared> prepare(const sdk::Call& call) const override {
    return with_float_type(call.output().dtype, [&]<class T>(T) -> std::unique_ptr<sdk::Prepared> {
      return std::make_unique<ElementwiseLauncher<Function, T, T>>(call);
    });
  }

  void launch(const sdk::Call& call) const override { call.prepared<Launcher>().launch(call); }
};

/// Fills in what is true of every variant on this engine.
inline sdk::VariantInfo elementwise_info(sdk::VariantInfo info) {
  info.device = AICF_DEVICE_CUDA;
  info.flags = AICF_VARIANT_DETERMINISTIC | AICF_VARIANT_BATCH_INVARIANT | AICF_VARIANT_IN_PLACE |
               sdk::kNoDeviceState;
  return info;
}

template <class Function>
void add_elementwise(sdk::Plugin& plugin, sdk::VariantInfo info) {
  plugin.add<Elementwise<Function>>(elementwise_info(std::move(info)));
}

}  // namespace aicf::engine
