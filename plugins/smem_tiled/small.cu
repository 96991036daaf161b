// A tile for problems that have too few large ones to fill the GPU.
#include "variant.cuh"

void aicf::smem_tiled::add_small(sdk::Plugin& plugin) {
  plugin.add<VectorGemm<SmallTiling>>(info_of<SmallTiling>("vector"));
}
