#include "variants.hpp"

namespace aicf::streaming {
namespace {

void define(sdk::Plugin& plugin) {
  add_arithmetic(plugin);
  add_activations(plugin);
  add_cast(plugin);
  add_reduce(plugin);
  add_normalizations(plugin);
}

}  // namespace
}  // namespace aicf::streaming

AICF_DEFINE_PLUGIN("streaming", "Elementwise ops, reductions, softmax and norms at memory speed",
                   aicf::streaming::define)
