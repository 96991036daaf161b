// The variant that takes any strides and alignment, and the 16-bit types.
#include "variant.cuh"

void aicf::smem_tiled::add_strided(sdk::Plugin& plugin) {
  plugin.add<ElementGemm<Tiling<128, 128, 8, 8, 8, 2>>>(info_of("strided_128x128"),
                                                        /*efficiency=*/0.5);
}
