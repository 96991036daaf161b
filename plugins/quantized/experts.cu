// aicf.experts on a GPU, in five kernels that overlap their starts:
//
//   route ─► scatter the tokens ─► gate and up, with the activation ─► down ─► combine
#include <aicf/sdk/cuda.hpp>
#include <aicf/sdk/priority.hpp>
#include <aicf/tile/describe_global.hpp>

#include "experts.hpp"
#include "kernels.hpp"
#include "plugin.hpp"
#include "routing.cuh"
#include "workspace.hpp"

namespace aicf::quantized::experts {
namespace {

/// A call as two GEMMs, whose operands between them lie in the workspace.
struct Layer {
  Layer(const sdk::Call& call, void* memory) : workspace(memory) {
    const auto input = [&](uint32_t index) { return sdk::matrix_of(call, index); };
    const AicfDtype dtype = call.input(kX).dtype;
    const int64_t* shape = call.input(kDown).shape;
    const int64_t pairs = sdk::element_count(call.input(kIndices));
    const sdk::Matrix ends = workspace.take(AICF_I32, 1, shape[0]);
    places = workspace.take(AICF_I32, 1, pairs);
    const sdk::Matrix between[] = {workspace.take(dtype, pairs, shape[1]),
                                   workspace.take(dtype, pairs, shape[2])};
    const auto attr = call.attr<Attr>();
    for (const uint32_t layer : {0, 1}) {
      const sdk::Matrix weight = input(kGateUp + layer);
      gemms[layer] = {.a = between[layer],
                      .weight = weight,
                      .out = between[1 - layer],
                      .scales = input(kGateUpScales + layer),
                      .zeros = input(kGateUpZeros + layer),
                      .ends = ends,
                      .group = std::min(attr.group, weight.columns + 1),
                      .group_rows = std::min(attr.group_rows, weight.rows + 1),
                      .activation = layer == 0 ? attr.activation() : AICF_ACTIVATION_NONE,
                      .is_tiled = call.input(kGateUp + layer).format == sdk::U4Tiles::kFormat,
                      .is_gated = layer == 0};
    }
  }

  Workspace workspace;
  Problem gemms[2];
  sdk::Matrix places;
};

struct PreparedLayer : sdk::Prepared {
  Plan plans[2];
};

std::string obstacle_around_gemms(const sdk::Call& call) {
  const auto x = sdk::Matrix::of(call.input(kX));
  if (call.input(kIndices).shape[1] == 0) return "needs at least one slot";
  if (call.input(kWeights).dtype == AICF_F64) return "takes no f64";
  if (x.columns > int64_t{8} * kRowThreads * 65535) return "takes no rows of this length";
  const bool is_aligned = x.columns % 8 == 0 && x.rows_aligned_to(16) &&
                          sdk::Matrix::of(call.output()).rows_aligned_to(16);
  return is_aligned ? "" : "needs dense rows of x and out, in whole, aligned pieces of 16 bytes";
}

class ExpertsVariant : public sdk::Variant {
 public:
  ExpertsVariant(decltype(mma_obstacle)* obstacle, decltype(plan_mma)* plan)
      : obstacle_(obstacle), plan_(plan) {}

  [[nodiscard]] sdk::Support supported(const sdk::Call& call) const override {
    if (auto reason = obstacle_around_gemms(call); !reason.empty()) return sdk::unsupported(reason);
    double microseconds = 0;
    const Layer layer(call, nullptr);
    for (const Problem& gemm : layer.gemms) {
      if (auto reason = obstacle_(gemm, call.device()); !reason.empty()) {
        return sdk::unsupported(reason);
      }
      microseconds += plan_(gemm, call.device()).front().microseconds;
    }
    return call.any_batch() ? AICF_PRIORITY_TUNED : sdk::priority_for(microseconds);
  }

  [[nodiscard]] std::unique_ptr<sdk::Prepared> prepare(const sdk::Call& call) const override {
    auto state = std::make_unique<PreparedLayer>();
    const Layer layer(call, nullptr);
    for (const int i : {0, 1}) {
      state->plans[i] = load_first(call, layer.gemms[i], plan_(layer.gemms[i], call.device()));
    }
    for (const auto kernel : {route, scatter, combine_for(call)}) sdk::load_kernel(kernel);
    return state;
  }

  [[nodiscard]] uint64_t query_workspace(const sdk::Call& call) const override {
    return Layer(call, nullptr).workspace.bytes();
  }

  void launch(const sdk::Call& call) const override {
    const Layer layer(call, call.workspace());
    const auto indices = sdk::Matrix::of(call.input(kIndices));
    const Routing routing{.indices = indices.data,
                          .token_stride = indices.row_stride,
                          .slot_stride = indices.column_stride,
                          .has_wide_indices = indices.dtype == AICF_I64,
                          .experts = static_cast<int>(layer.gemms[0].experts()),
                          .top = static_cast<int>(indices.columns),
                          .places = static_cast<int*>(layer.places.data),
                          .ends = static_cast<int*>(layer.gemms[0].ends.data),
                          .x = tile::global_matrix(sdk::Matrix::of(call.input(kX))),
                          .weights = tile::global_matrix(sdk::Matrix::of(call.input(kWeights))),
                          .out = tile::global_matrix(sdk::Matrix::of(call.output())),
                          .sorted = static_cast<uint4*>(layer.gemms[0].a.data)};
    const auto threads = std::min<int64_t>(sdk::round_up(layer.places.columns, 32), kRouteThreads);
    const sdk::LaunchShape by_rows{
        .grid = {unsigned(routing.x.rows),
                 unsigned(sdk::ceil_div(routing.x.columns, 8 * kRowThreads))},
        .block = kRowThreads,
        .overlap = true};
    sdk::launch_kernel(
        call, route,
        {.grid = unsigned(routing.experts), .block = unsigned(threads), .overlap = true}, routing);
    sdk::launch_kernel(call, scatter, by_rows, routing);
    for (const int i : {0, 1}) {
      quantized::launch(call, layer.gemms[i], call.prepared<PreparedLayer>().plans[i]);
    }
    sdk::launch_kernel(call, combine_for(call), by_rows, routing);
  }

 private:
  static auto combine_for(const sdk::Call& call) -> void (*)(Routing) {
    return call.output().dtype == AICF_BF16 ? combine<__nv_bfloat16> : combine<__half>;
  }

  decltype(mma_obstacle)* obstacle_;
  decltype(plan_mma)* plan_;
};

}  // namespace
}  // namespace aicf::quantized::experts

void aicf::quantized::add_gpu_experts(sdk::Plugin& plugin) {
  const auto describe = [](const char* name, uint32_t flags) {
    return sdk::VariantInfo{.name = name,
                            .op = experts::kOp,
                            .device = AICF_DEVICE_CUDA,
                            .flags = kFlags | flags,
                            .understands = experts::kFeatures};
  };
  plugin.add<experts::ExpertsVariant>(describe("experts_mma", 0), mma_obstacle, plan_mma);
  plugin.add<experts::ExpertsVariant>(describe("experts_wgmma", AICF_VARIANT_BATCH_INVARIANT),
                                      wgmma_obstacle, plan_wgmma);
}
