// cast: the identity, between any two of f32, f16, bf16 and the 8-bit floats.
#include <aicf/engine/elementwise.cuh>
#include <aicf/tile/convert_fp8.cuh>

#include "variants.hpp"

namespace aicf::streaming {
namespace {

struct Identity {
  static constexpr int kInputs = 1;
  AICF_DEVICE float operator()(float x) const { return x; }
};

template <class Visitor>
std::unique_ptr<sdk::Prepared> with_type(AicfDtype dtype, const Visitor& visit) {
  if (dtype == AICF_F8E4M3) return visit(__nv_fp8_e4m3{});
  if (dtype == AICF_F8E5M2) return visit(__nv_fp8_e5m2{});
  return engine::with_float_type(dtype, visit);
}

class Cast : public sdk::Variant {
  [[nodiscard]] sdk::Support supported(const sdk::Call& call) const override {
    const TensorDesc& x = call.input(0);
    const TensorDesc& out = call.output();
    auto support =
        engine::support_for_floats(call, sdk::is_fp8(x.dtype) ? out : x, AICF_PRIORITY_TUNED);
    if (support.priority == AICF_UNSUPPORTED || sdk::is_fp8(out.dtype)) return support;
    return engine::support_for_floats(call, out, AICF_PRIORITY_TUNED);
  }

  [[nodiscard]] std::unique_ptr<sdk::Prepared> prepare(const sdk::Call& call) const override {
    return with_type(call.input(0).dtype, [&]<class In>(In) {
      return with_type(call.output().dtype, [&]<class Out>(Out) -> std::unique_ptr<sdk::Prepared> {
        if constexpr (sizeof(In) == 1 && sizeof(Out) == 1) {
          throw sdk::Error(AICF_NOT_IMPLEMENTED, "does not cast from one fp8 to another");
        } else {
          return std::make_unique<engine::ElementwiseLauncher<Identity, Out, In>>(call);
        }
      });
    });
  }

  void launch(const sdk::Call& call) const override {
    call.prepared<engine::Launcher>().launch(call);
  }
};

}  // namespace

void add_cast(sdk::Plugin& plugin) {
  std::vector<std::string> samples = unary_samples("dtype=f32");
  samples.insert(samples.end(), {"f32:70001 dtype=f8e4m3", "bf16:136x200.T dtype=f8e5m2",
                                 "f8e4m3:9001@1+3 dtype=bf16", "f8e5m2:136x200.T dtype=f32"});
  plugin.add<Cast>(engine::elementwise_info(
      {.name = "cast", .op = "cast", .understands = "dtype", .samples = samples}));
}

}  // namespace aicf::streaming
