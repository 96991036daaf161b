#include <utility>

#include "variants.hpp"

namespace aicf::cublas {
namespace {

struct Bound : sdk::Prepared {
  explicit Bound(Handle& device_handle) : handle(&device_handle) {}
  Handle* handle;
};

class Classic : public sdk::Variant {
 public:
  [[nodiscard]] sdk::Support supported(const sdk::Call& call) const override {
    const sdk::Gemm gemm = normalised(call);
    if (sdk::is_fp8(gemm.a.dtype)) return sdk::unsupported("fp8 needs cuBLASLt");
    if (auto obstacle = layout_obstacle(gemm); !obstacle.empty()) return sdk::unsupported(obstacle);
    if (gemm.c.present() && !call.in_place()) return sdk::unsupported("needs c to be the output");
    if (call.in_place() && sdk::is_half(gemm.out.dtype)) {
      return sdk::unsupported("it may round the product before it adds c");
    }
    return AICF_PRIORITY_TUNED + kHeuristicRanks;
  }

  [[nodiscard]] std::unique_ptr<sdk::Prepared> prepare(const sdk::Call& call) const override {
    require_room_for_clusters(call);
    return std::make_unique<Bound>(Handle::current());
  }

  [[nodiscard]] uint64_t query_workspace(const sdk::Call& /*call*/) const override {
    return kWorkspaceBytes;
  }

  void launch(const sdk::Call& call) const override {
    const sdk::Gemm gemm = normalised(call);
    const CublasMatrix a(gemm.a);
    const CublasMatrix b(gemm.b);
    const CublasMatrix out(gemm.out);
    const Scalar alpha(gemm, gemm.attr.alpha);
    const Scalar beta(gemm, gemm.reads_c() ? gemm.attr.beta : 0);
    call.prepared<Bound>().handle->with_classic([&](cublasHandle_t handle) {
      check(cublasSetStream(handle, sdk::cuda_stream(call)), "cublasSetStream");
      check(cublasSetWorkspace(handle, call.workspace(), kWorkspaceBytes), "cublasSetWorkspace");
      // The batched function with one batch does not always pick the kernel that the plain one
      // does.
      if (gemm.batches == 1) {
        check(cublasGemmEx(handle, b.operation, a.operation, gemm.n, gemm.m, gemm.k, alpha.get(),
                           gemm.b.data, b.type, b.leading_dimension, gemm.a.data, a.type,
                           a.leading_dimension, beta.get(), gemm.out.data, out.type,
                           out.leading_dimension, compute_type(gemm), CUBLAS_GEMM_DEFAULT),
              "cublasGemmEx");
        return;
      }
      check(cublasGemmStridedBatchedEx(
                handle, b.operation, a.operation, gemm.n, gemm.m, gemm.k, alpha.get(), gemm.b.data,
                b.type, b.leading_dimension, gemm.b.batch_stride, gemm.a.data, a.type,
                a.leading_dimension, gemm.a.batch_stride, beta.get(), gemm.out.data, out.type,
                out.leading_dimension, gemm.out.batch_stride, gemm.batches, compute_type(gemm),
                CUBLAS_GEMM_DEFAULT),
            "cublasGemmStridedBatchedEx");
    });
  }
};

}  // namespace

void add_classic(sdk::Plugin& plugin, sdk::VariantInfo info) {
  info.name = "gemm";
  info.flags |= AICF_VARIANT_IN_PLACE;
  info.understands = "c alpha beta out_dtype allow_tf32";
  plugin.add<Classic>(std::move(info));
}

}  // namespace aicf::cublas
