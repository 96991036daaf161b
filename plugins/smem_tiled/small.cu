// A tile for problems that have too few large ones to fill the GPU.
#include "variant.cuh"

void aicf::smem_tiled::add_small(sdk::Plugin& plugin) {
  plugin.add<VectorGemm<Tiling<64, 64, 16, 8, 4, 4, 4>>>(info_of("vector_64x64"),
                                                         /*efficiency=*/0.55);
}
