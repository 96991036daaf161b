// Each file of the plugin adds its variants.
#pragma once

#include <aicf/sdk/plugin.hpp>

namespace aicf::streaming {

void add_activations(sdk::Plugin& plugin);
void add_arithmetic(sdk::Plugin& plugin);
void add_cast(sdk::Plugin& plugin);
void add_normalizations(sdk::Plugin& plugin);
void add_reduce(sdk::Plugin& plugin);

/// Problems that reach each kernel of the elementwise engine, for the checker to start from.
inline std::vector<std::string> unary_samples(const std::string& attributes = "") {
  return {"bf16:70001 " + attributes, "f16:9001@1+1 " + attributes, "f32:200x136.T " + attributes,
          "bf16:3x136x200.T " + attributes};
}

}  // namespace aicf::streaming
