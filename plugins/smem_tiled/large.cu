// The tile that reads the least shared memory for each product.
#include "variant.cuh"

void aicf::smem_tiled::add_large(sdk::Plugin& plugin) {
  plugin.add<VectorGemm<Tiling<128, 256, 8, 8, 16, 1>>>(info_of("vector_128x256"),
                                                        /*efficiency=*/0.75);
}
