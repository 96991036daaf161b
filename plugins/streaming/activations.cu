// relu, silu and both forms of gelu.
#include <aicf/engine/elementwise.cuh>
#include <aicf/tile/activation.cuh>

#include "variants.hpp"

namespace aicf::streaming {
namespace {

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
  AICF_DEVICE float operator()(float x) const { return tile::gelu(x); }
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
