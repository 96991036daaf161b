// relu, silu and both forms of gelu.
#include <aicf/engine/elementwise.cuh>
#include <aicf/tile/activation.cuh>

#include "variants.hpp"

namespace aicf::streaming {
namespace {

/// The normal distribution's tail beyond |x| is 2 to a polynomial, to within 3e-8. The polynomial
/// falls for ever, so it needs no clamp.
AICF_DEVICE float gelu(float x) {
  constexpr float kCoefficients[] = {
      2.38881522e-05F, -0.000117735784F, -0.000288016893F, 0.00723961864F,
      -0.0526015289F,  -0.459179664F,    -1.15110769F,     -1.0F};
  float exponent = -1.46328844e-06F;
#pragma unroll
  for (const float coefficient : kCoefficients) exponent = fmaf(exponent, fabsf(x), coefficient);
  float tail = 0;
  asm("ex2.approx.ftz.f32 %0, %1;" : "=f"(tail) : "f"(exponent));
  return x * (x < 0.0F ? tail : 1.0F - tail);
}

struct Relu {
  static constexpr int kInputs = 1;
  AICF_DEVICE float operator()(float x) const { return tile::relu(x); }
};

struct Silu {
  static constexpr int kInputs = 1;
  AICF_DEVICE float operator()(float x) const { return tile::silu(x); }
};

struct Gelu {
  static constexpr int kInputs = 1;
  AICF_DEVICE float operator()(float x) const { return gelu(x); }
};

struct GeluTanh {
  static constexpr int kInputs = 1;
  AICF_DEVICE float operator()(float x) const { return tile::gelu_tanh(x); }
};

class GeluTanhVariant : public engine::Elementwise<GeluTanh> {
  [[nodiscard]] sdk::Support supported(const sdk::Call& call) const override {
    if (call.attr<AicfGeluAttr>().approximate != AICF_APPROXIMATE_TANH) {
      return sdk::unsupported("needs approximate=tanh");
    }
    return Elementwise::supported(call);
  }
};

}  // namespace

void add_activations(sdk::Plugin& plugin) {
  const auto samples = unary_samples();
  engine::add_elementwise<Relu>(plugin, {.name = "relu", .op = "relu", .samples = samples});
  engine::add_elementwise<Silu>(plugin, {.name = "silu", .op = "silu", .samples = samples});
  engine::add_elementwise<Gelu>(plugin, {.name = "gelu", .op = "gelu", .samples = samples});
  plugin.add<GeluTanhVariant>(
      engine::elementwise_info({.name = "gelu_tanh",
                                .op = "gelu",
                                .understands = "approximate=tanh",
                                .samples = unary_samples("approximate=tanh")}));
}

}  // namespace aicf::streaming
