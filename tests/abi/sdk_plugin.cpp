// A plugin in C++, for another compiler than the host's to build. It throws within itself.
#include <aicf/sdk.hpp>

namespace {

using namespace aicf::sdk;

struct Relu : Variant {
  [[nodiscard]] Support supported(const Call& /*call*/) const override {
    return AICF_PRIORITY_SPECIALISED;
  }
  void launch(const Call& call) const override {
    if (element_count(call.output()) > 2) throw std::length_error("too long for this plugin");
    for (int64_t i = 0; i < element_count(call.output()); ++i) {
      store(call.output(), i, std::max(load(call.input(0), i), 0.0));
    }
  }
};

void define(Plugin& plugin) { plugin.add<Relu>({.name = "relu", .op = "relu"}); }

}  // namespace

AICF_DEFINE_PLUGIN("other", "Built by another compiler", define)
