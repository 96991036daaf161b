// The row engine: a functor on a row becomes a variant for any rank, strides and length.
//
//   struct Center {
//     template <class Row>
//     __device__ void operator()(Row& row) const {
//       const float mean = row.reduce(engine::Sum{}, [](float x) { return x; }) / row.length();
//       row.write([&](float x) { return x - mean; });
//     }
//   };
//   aicf::engine::add_rows<Center>(plugin, {.name = "center", .op = "my.center"});
#pragma once

#include <aicf/engine/launch.cuh>
#include <aicf/engine/row_kernel.cuh>
#include <aicf/engine/row_plan.hpp>
#include <aicf/sdk/reduction.hpp>

namespace aicf::engine {

template <class Function, class T>
class RowLauncher : public Launcher {
 public:
  RowLauncher(const RowProblem& problem, const AicfDeviceInfo& device, RowPolicy policy)
      : plan_(problem, device, policy,
              [&](const RowSharing& sharing) { return resident_clusters(sharing, device); }),
        kernel_(loaded_kernel(plan_.sharing, device)),
        shape_(shape_of(plan_.sharing, plan_.blocks)) {}

  void launch(const sdk::Call& call) const override {
    RowOperands<T> operands{};
    for (int i = 0; i < kMaxRowParameters; ++i) {
      if (const TensorDesc* tensor = call.optional_input(i + 1)) {
        operands.parameters[i] = {static_cast<const T*>(tensor->data), plan_.layout.length,
                                  sdk::broadcast_stride(*tensor, 1)};
      }
    }
    for (int64_t launch = 0; launch < plan_.outer.launches(); ++launch) {
      const auto start = plan_.outer.start_of(launch);
      operands.input = static_cast<const T*>(call.input(0).data) + start.of[0];
      operands.output = static_cast<T*>(call.output().data) + start.of[1];
      sdk::launch_kernel(call, kernel_, shape_, function_for<Function>(call), operands,
                         plan_.layout);
    }
  }

 private:
  using Kernel = void (*)(Function, RowOperands<T>, RowLayout);

  static Kernel kernel_of(const RowSharing& sharing) {
    const RowKind kind = sharing.kind;
    if (kind == RowKind::kStaged) return row_kernel<Function, T, RowKind::kStaged>;
    if (kind == RowKind::kDirect) return row_kernel<Function, T, RowKind::kDirect>;
    if (kind == RowKind::kPacked) {
      if (sharing.threads_x == 8) return row_kernel<Function, T, RowKind::kPacked, 8>;
      if (sharing.threads_x == 16) return row_kernel<Function, T, RowKind::kPacked, 16>;
      return row_kernel<Function, T, RowKind::kPacked, 32>;
    }
    if (kind == RowKind::kGeneral) return row_kernel<Function, T, RowKind::kGeneral>;
    return row_kernel<Function, T, RowKind::kColumn>;
  }

  static Kernel loaded_kernel(const RowSharing& sharing, const AicfDeviceInfo& device) {
    const Kernel kernel = kernel_of(sharing);
    sdk::load_kernel(kernel, device.shared_memory_per_block);
    if (sharing.blocks > kPortableCluster) {
      sdk::check(cudaFuncSetAttribute(reinterpret_cast<const void*>(kernel),
                                      cudaFuncAttributeNonPortableClusterSizeAllowed, 1),
                 "allowing large clusters");
    }
    return kernel;
  }

  static sdk::LaunchShape shape_of(const RowSharing& sharing, int64_t blocks) {
    return {.grid = grid_of(blocks),
            .block = dim3(sharing.threads_x, sharing.threads_y),
            .shared_bytes = static_cast<size_t>(sharing.shared_bytes),
            .cluster_size = static_cast<unsigned>(sharing.blocks),
            .overlap = true};
  }

  static int64_t resident_clusters(const RowSharing& sharing, const AicfDeviceInfo& device) {
    if (sharing.blocks == 1) {
      int blocks = 0;
      sdk::check(
          cudaOccupancyMaxActiveBlocksPerMultiprocessor(&blocks, loaded_kernel(sharing, device),
                                                        sharing.threads(), sharing.shared_bytes),
          "asking how many blocks fit");
      return blocks * device.sm_count;
    }
    if (!sdk::is_compiled_for_sm_90(kernel_of(sharing), device)) return 0;
    try {
      return sdk::resident_clusters(loaded_kernel(sharing, device), shape_of(sharing, 1));
    } catch (const sdk::Error&) {
      return 0;  // too large for this GPU, or for this part of one
    }
  }

  RowPlan plan_;
  Kernel kernel_;
  sdk::LaunchShape shape_;
};

/// A variant whose output has the shape and dtype of input 0. Its rows lie along the last axis, or
/// along `Function::axis(call)` if there is such a function. Further inputs are RowParameters,
/// as many as `Function::kParameters` says.
template <class Function>
class Rows : public sdk::Variant {
 public:
  explicit Rows(RowPolicy policy) : policy_(policy) {}

  [[nodiscard]] sdk::Support supported(const sdk::Call& call) const override {
    const RowProblem problem = problem_of(call);
    if (sdk::broadcast_length(problem.input, problem.input.ndim - problem.axis) > kLongestRow) {
      return sdk::unsupported("takes rows of up to 2^30 elements");
    }
    const AicfPriority priority = AICF_PRIORITY_TUNED + (policy_ == RowPolicy::kFastest ? 1 : 0);
    return support_for_floats(call, problem.input, priority);
  }

  [[nodiscard]] std::unique_ptr<sdk::Prepared> prepare(const sdk::Call& call) const override {
    return with_float_type(call.output().dtype, [&]<class T>(T) -> std::unique_ptr<sdk::Prepared> {
      return std::make_unique<RowLauncher<Function, T>>(problem_of(call), call.device(), policy_);
    });
  }

  void launch(const sdk::Call& call) const override { call.prepared<Launcher>().launch(call); }

 private:
  static constexpr int64_t kLongestRow = int64_t{1} << 30;

  static RowProblem problem_of(const sdk::Call& call) {
    int64_t axis = -1;
    if constexpr (requires { Function::axis(call); }) axis = Function::axis(call);
    const TensorDesc& input = call.input(0);
    return {input,
            call.output(),
            input.ndim - sdk::axis_from_end(input, axis),
            {call.optional_input(1), call.optional_input(2)},
            kParametersOf<Function>};
  }

  RowPolicy policy_;
};

/// Adds the fastest variant under the given name, and a batch-invariant one as NAME_invariant.
template <class Function>
void add_rows(sdk::Plugin& plugin, sdk::VariantInfo info) {
  info.device = AICF_DEVICE_CUDA;
  info.flags = AICF_VARIANT_DETERMINISTIC | AICF_VARIANT_IN_PLACE | sdk::kNoDeviceState;
  plugin.add<Rows<Function>>(info, RowPolicy::kFastest);
  info.name += "_invariant";
  info.flags |= AICF_VARIANT_BATCH_INVARIANT;
  plugin.add<Rows<Function>>(info, RowPolicy::kBatchInvariant);
}

}  // namespace aicf::engine
