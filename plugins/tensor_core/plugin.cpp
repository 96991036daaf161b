// GEMM on tensor cores. Each compiled kernel is one variant, named after its strategy and tile.
#include <aicf/sdk.hpp>
#include <aicf/sdk/priority.hpp>

#include "cost_model.hpp"
#include "kernels.hpp"
#include "tactic.hpp"

namespace aicf::tensor_core {
namespace {

struct PreparedGemm : sdk::Prepared {
  Tactic tactic;
};

class TensorCoreGemm : public sdk::Variant {
 public:
  explicit TensorCoreGemm(const Kernel& kernel) : kernel_(kernel) {}

  [[nodiscard]] sdk::Support supported(const sdk::Call& call) const override {
    const Shape& shape = kernel_.shape;
    if (auto reason = obstacle(shape, call); !reason.empty()) return sdk::unsupported(reason);
    // cuBLAS stands between the two bands. Without wgmma, it is always faster.
    const AicfPriority band =
        shape.strategy == Strategy::kMmaSync ? AICF_PRIORITY_GENERIC : AICF_PRIORITY_TUNED;
    if (call.tactic() != 0) return AICF_PRIORITY_GENERIC;  // only a race chooses it
    if (call.any_batch()) return band + (shape.rows == 128 && shape.columns == 128 ? 9000 : 8000);
    const GemmArguments problem(shape, call);
    const double microseconds = choose_tactic(shape, problem, call.device()).microseconds;
    const bool loses = microseconds > vendor_microseconds(problem.gemm, call.device());
    return sdk::priority_for(microseconds, loses ? AICF_PRIORITY_GENERIC : band);
  }

  [[nodiscard]] std::unique_ptr<sdk::Prepared> prepare(const sdk::Call& call) const override {
    const GemmArguments problem(kernel_.shape, call);
    auto plan = std::make_unique<PreparedGemm>();
    plan->tactic = load_tactic(problem, call);
    if (problem.repacked_bytes != 0) load_repack();
    return plan;
  }

  [[nodiscard]] uint64_t query_workspace(const sdk::Call& call) const override {
    return GemmArguments(kernel_.shape, call).workspace_bytes(call.prepared<PreparedGemm>().tactic);
  }

  void launch(const sdk::Call& call) const override {
    const auto& plan = call.prepared<PreparedGemm>();
    const GemmArguments problem(kernel_.shape, call);
    repack(call, problem);
    kernel_.launch(call, problem, plan.tactic);
  }

 private:
  /// A green context may have no room for a cluster that the whole GPU runs.
  [[nodiscard]] Tactic load_tactic(const GemmArguments& problem, const sdk::Call& call) const {
    for (int most_blocks = INT_MAX;;) {
      const auto raced = tactics_to_race(kernel_.shape, problem, call.device(), most_blocks);
      Tactic tactic = raced[std::min<size_t>(call.tactic(), raced.size() - 1)];
      try {
        tactic.resident_clusters = kernel_.load(tactic);
        return tactic;
      } catch (const sdk::Error&) {
        if (tactic.cluster_size() == 1) throw;
        most_blocks = tactic.cluster_size() - 1;
      }
    }
  }

  Kernel kernel_;
};

/// Problems that reach several waves of tiles, stream-K with a residual, split-K, half a wave with
/// a residual and a bias, and rows that need repacking.
std::vector<std::string> samples_for(Inputs inputs) {
  const std::string dtype = inputs == Inputs::kHalf  ? "bf16:"
                            : inputs == Inputs::kFp8 ? "f8e4m3:"
                                                     : "f32:";
  const std::string attributes = inputs == Inputs::kTf32 ? " allow_tf32=true" : "";
  const std::string residual = inputs == Inputs::kTf32 ? " c=f32:" : " c=bf16:";
  return {
      dtype + "2560x256 " + dtype + "4096x256.T" + attributes,
      dtype + "2100x2048 " + dtype + "2296x2048.T" + residual + "2100x2296" + attributes,
      dtype + "16x4096 " + dtype + "2048x4096.T" + attributes,
      dtype + "96x32768 " + dtype + "32768x128" + attributes,
      dtype + "1000x4096 " + dtype + "744x4096.T" + residual + "1000x744 bias=f32:744" + attributes,
      dtype + "300x333 " + dtype + "333x501" + attributes};
}

sdk::VariantInfo describe(const Shape& shape) {
  // How K is split depends on the number of rows, and that changes the order of the sums.
  const uint32_t invariant = shape.can_split_k() ? 0 : AICF_VARIANT_BATCH_INVARIANT;
  return {
      .name = name_of(shape),
      .op = "gemm",
      .device = AICF_DEVICE_CUDA,
      .flags = AICF_VARIANT_DETERMINISTIC | AICF_VARIANT_IN_PLACE | invariant | sdk::kNoDeviceState,
      .understands = std::string(sdk::kGemmFeatures) +
                     (shape.inputs == Inputs::kFp8 ? " a_scale b_scale" : ""),
      .precision = shape.inputs == Inputs::kTf32 ? AICF_PRECISION_TF32 : AICF_PRECISION_FULL,
      .samples = samples_for(shape.inputs),
      .tactics = shape.strategy == Strategy::kMmaSync ? 1 : kRacedTactics};
}

void define(sdk::Plugin& plugin) {
  for (const Kernel& kernel : all_kernels()) {
    plugin.add<TensorCoreGemm>(describe(kernel.shape), kernel);
  }
}

}  // namespace
}  // namespace aicf::tensor_core

AICF_DEFINE_PLUGIN("tensor_core", "GEMM on tensor cores, by wgmma and TMA or by mma.sync",
                   aicf::tensor_core::define)
