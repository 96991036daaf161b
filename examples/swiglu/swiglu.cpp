// A plugin that adds an op: example.swiglu(gate, up) = silu(gate) * up.
//
//   aicf run example.swiglu bf16:16x14336 bf16:16x14336 --plugin build/examples/swiglu.so
#include <aicf/sdk.hpp>
#include <aicf/sdk/activation.hpp>
#include <aicf/sdk/op.hpp>
#include <cfloat>

using namespace aicf::sdk;

void add_cuda_variant(Plugin& plugin);  // in swiglu.cu

namespace {

constexpr const char* kSignature = R"(
  gate: T[...] alias, up: T[...] alias -> out: T[...];
  T: f32|f16|bf16;
  elements = count(...); sizes(elements); varying(elements); flops = 5 * elements)";

struct Swiglu {
  void reference(const Call& call, const Reference& query) const {
    query.answer([&](int64_t index) -> Expected {
      const double gate = load(call.input(0), index);
      const double up = load(call.input(1), index);
      const double value = activate(AICF_ACTIVATION_SILU, gate) * up;
      if (std::isfinite(gate) && gate < -80 && std::isinf(up)) {
        return {value, HUGE_VAL};  // left open: in f32, silu(gate) may be 0, and the result NaN
      }
      // A fast silu is within a few f32 roundings of its argument.
      return {value, std::isfinite(value) ? 5 * FLT_EPSILON * std::abs(gate * up) + FLT_MIN : 0};
    });
  }
};

struct OnCpu : Variant {
  [[nodiscard]] Support supported(const Call& /*call*/) const override {
    return AICF_PRIORITY_FALLBACK;
  }

  void launch(const Call& call) const override {
    for (int64_t i = 0, count = element_count(call.output()); i < count; ++i) {
      const auto gate = static_cast<float>(load(call.input(0), i));
      store(call.output(), i, activate(AICF_ACTIVATION_SILU, gate) * load(call.input(1), i));
    }
  }
};

void define(Plugin& plugin) {
  plugin.add_op(make_op(Swiglu{}, {.name = "example.swiglu",
                                   .description = "silu(gate) * up",
                                   .signature = kSignature,
                                   .samples = {"bf16:16x1024 bf16:16x1024", "f32:1001 f32:1001",
                                               "f16:3x5x46 f16:3x46x5.T"}}));
  plugin.add<OnCpu>({.name = "cpu",
                     .op = "example.swiglu",
                     .flags = AICF_VARIANT_DETERMINISTIC | AICF_VARIANT_IN_PLACE});
#ifdef WITH_CUDA
  add_cuda_variant(plugin);
#endif
}

}  // namespace

AICF_DEFINE_PLUGIN("swiglu", "An example of a plugin that adds an op", define)
