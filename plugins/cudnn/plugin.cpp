// Attention through cuDNN: the GPU baseline, and a competitor like any other.
#include <aicf/base/text.hpp>
#include <aicf/sdk.hpp>
#include <aicf/sdk/attention.hpp>
#include <aicf/sdk/cuda.hpp>

#include "graph.hpp"
#include "handles.hpp"
#include "kernels.hpp"
#include "library.hpp"

namespace aicf::cudnn {
namespace {

/// The frontend declines windows, pages and wide heads piecemeal in earlier ones.
constexpr size_t kOldestVersion = 91002;

/// Nothing says that the clusters of its kernels fit in a part of the device.
void require_whole_device(const AicfDeviceInfo& device) {
  int all_sms = 0;
  sdk::check(cudaDeviceGetAttribute(&all_sms, cudaDevAttrMultiProcessorCount, device.device.index),
             "counting the SMs");
  if (device.sm_count < all_sms) {
    throw sdk::Error(AICF_NOT_IMPLEMENTED, "its kernels may not fit in a green context");
  }
}

struct Compiled : sdk::Prepared {
  explicit Compiled(const sdk::Call& call) : problem(call), handles(&Handles::current()) {
    handles->for_compiling.with(nullptr,
                                [&](cudnnHandle_t handle) { graph.emplace(problem, handle); });
  }

  Problem problem;
  Handles* handles;
  std::optional<Graph> graph;
};

class Attention : public sdk::Variant {
 public:
  /// It compiles for each new shape, so untuned it gives way to every kernel but the fallback.
  [[nodiscard]] sdk::Support supported(const sdk::Call& call) const override {
    if (std::string reason = obstacle(call); !reason.empty()) return sdk::unsupported(reason);
    return AICF_PRIORITY_GENERIC - 1;
  }

  [[nodiscard]] std::unique_ptr<sdk::Prepared> prepare(const sdk::Call& call) const override {
    require_whole_device(call.device());
    load_kernels();
    return std::make_unique<Compiled>(call);
  }

  [[nodiscard]] uint64_t query_workspace(const sdk::Call& call) const override {
    const auto& compiled = call.prepared<Compiled>();
    return index_bytes(compiled.problem) + compiled.graph->workspace_bytes();
  }

  void launch(const sdk::Call& call) const override {
    const auto& compiled = call.prepared<Compiled>();
    const sdk::Attention attention(call);
    const auto scale = static_cast<float>(attention.scale);
    if (scale < 0 || !std::isnormal(scale)) return attend_plainly(call);

    const Problem& problem = compiled.problem;
    const auto first_key = [&](const sdk::Heads& cache) {
      return static_cast<uint16_t*>(cache.data) + cache.offset(0, 0, problem.skipped_keys);
    };
    Operands operands{.q = attention.q.data,
                      .k = first_key(attention.k),
                      .v = first_key(attention.v),
                      .out = attention.out.data,
                      .scale = scale,
                      .bias = attention.mask.data};
    if (problem.has_lengths) operands.indices = clamp_indices(call, problem);
    void* workspace = static_cast<char*>(call.workspace()) + index_bytes(problem);
    compiled.handles->for_launching.with(sdk::cuda_stream(call), [&](cudnnHandle_t handle) {
      compiled.graph->launch(handle, operands, workspace);
    });
  }
};

/// If cuDNN is missing or too old, this takes the instance out of service.
size_t version_in_service(const AicfHost& host) {
  const base::NvidiaLibraries nvidia(host);
  try {
    const size_t version = open_library(nvidia);
    if (version >= kOldestVersion) return version;
    base::reject("needs cuDNN 9.10.2 or later; update that, as with `pip install -U ",
                 base::pip_package("cudnn", AICF_CUDA_MAJOR), "`");
  } catch (const base::Error& error) {
    nvidia.withdraw(host, error.what());
    return 0;
  }
}

void define(sdk::Plugin& plugin) {
  const size_t version = version_in_service(plugin.host());
  plugin.add<Attention>(
      {.name = "attention",
       .op = "attention",
       .device = AICF_DEVICE_CUDA,
       .flags = AICF_VARIANT_DETERMINISTIC | AICF_VARIANT_HOST_INSTANCE,
       .understands = "scale causal window mask k_lengths page_table",
       .samples =
           {"bf16:2x8x200x128 bf16:2x2x200x128 bf16:2x2x200x128 causal=true",
            "f16:2x8x1x64 f16:2x2x300x64 f16:2x2x300x64 k_lengths=i32:2",
            "bf16:2x8x1x128 bf16:12x2x16x128 bf16:12x2x16x128 k_lengths=i32:2 page_table=i32:2x5",
            "f16:2x4x40x64 f16:2x2x72x64 f16:2x2x72x64 mask=f16:2x1x40x72"},
       .fingerprint = "cuDNN " + std::to_string(version)});
}

}  // namespace
}  // namespace aicf::cudnn

AICF_DEFINE_PLUGIN("cudnn", "Attention through cuDNN", aicf::cudnn::define)
