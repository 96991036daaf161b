// The row engine's reductions: runs a ReducePlan with a way to combine two floats, such as Sum.
#pragma once

#include <aicf/engine/launch.cuh>
#include <aicf/engine/reduce_kernels.cuh>
#include <aicf/engine/reduce_plan.hpp>

namespace aicf::engine {

/// Reduces input 0, of type T, into the output, which has that type too. Results are multiplied by
/// `scale`.
template <class Combine, class T>
class ReduceLauncher : public Launcher {
 public:
  ReduceLauncher(ReducePlan plan, float scale) : plan_(std::move(plan)), scale_(scale) {
    for (const ReducePass& pass : plan_.passes) {
      sdk::load_kernel(kernel_of<T>(pass));
      sdk::load_kernel(kernel_of<float>(pass));
    }
  }

  void launch(const sdk::Call& call) const override {
    for (const ReducePass& pass : plan_.passes) {
      if (pass.reads == ReducePass::kOperand) {
        run(call, pass, static_cast<const T*>(call.input(0).data));
      } else {
        run(call, pass, static_cast<const float*>(call.workspace()) + pass.reads);
      }
    }
  }

 private:
  using Type = ReduceResults::Type;
  static constexpr Type kOutputType = std::is_same_v<T, float>    ? Type::kFloat
                                      : std::is_same_v<T, __half> ? Type::kHalf
                                                                  : Type::kBfloat16;

  template <class In>
  static auto kernel_of(const ReducePass& pass) {
    return pass.across ? reduce_across_kernel<Combine, In> : reduce_along_kernel<Combine, In>;
  }

  [[nodiscard]] ReduceResults results_of(const sdk::Call& call, const ReducePass& pass,
                                         int64_t offset) const {
    if (pass.writes == ReducePass::kOperand) {
      return {static_cast<T*>(call.output().data) + offset, kOutputType, scale_};
    }
    return {static_cast<float*>(call.workspace()) + pass.writes + offset, Type::kFloat, 1.0F};
  }

  template <class In>
  void run(const sdk::Call& call, const ReducePass& pass, const In* input) const {
    const sdk::LaunchShape shape{.grid = grid_of(pass.blocks),
                                 .block = dim3(pass.threads_x, pass.threads_y),
                                 .overlap = true};
    for (int64_t launch = 0; launch < pass.outer.launches(); ++launch) {
      const auto start = pass.outer.start_of(launch);
      sdk::launch_kernel(call, kernel_of<In>(pass), shape, input + start.of[0],
                         results_of(call, pass, start.of[1]), pass.layout);
    }
  }

  ReducePlan plan_;
  float scale_;
};

}  // namespace aicf::engine
