#include "variants.hpp"

namespace aicf::smem_tiled {
namespace {

void define(sdk::Plugin& plugin) {
  add_large(plugin);
  add_small(plugin);
  add_strided(plugin);
}

}  // namespace
}  // namespace aicf::smem_tiled

AICF_DEFINE_PLUGIN("smem_tiled", "GEMM tiled through shared memory and registers",
                   aicf::smem_tiled::define)
