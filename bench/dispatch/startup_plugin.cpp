// The plugin of which the start-up benchmark makes a hundred, each with another number in its name.
#include <aicf/sdk/plugin.hpp>
#include <algorithm>

namespace {

namespace sdk = aicf::sdk;

struct Relu : sdk::Variant {
  [[nodiscard]] sdk::Support supported(const sdk::Call& call) const override {
    const aicf::TensorDesc& x = call.input(0);
    if (x.dtype == AICF_F32 && x.ndim == 1 && x.contiguous && call.output(0).contiguous) {
      return AICF_PRIORITY_FALLBACK;
    }
    return sdk::unsupported("needs a contiguous vector of f32");
  }

  void launch(const sdk::Call& call) const override {
    const auto* x = static_cast<const float*>(call.input(0).data);
    std::transform(x, x + call.input(0).shape[0], static_cast<float*>(call.output(0).data),
                   [](float value) { return value < 0 ? 0 : value; });
  }
};

void define(sdk::Plugin& plugin) {
  for (const char* name : {"a", "b", "c", "d"}) {
    plugin.add<Relu>({.name = name, .op = "relu", .samples = {"f32:100"}});
  }
}

}  // namespace

AICF_DEFINE_PLUGIN("startup_000", "", define)
