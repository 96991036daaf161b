// The variant that takes any strides and alignment, and the 16-bit types.
#include "variant.cuh"

void aicf::smem_tiled::add_strided(sdk::Plugin& plugin) {
  plugin.add<ElementGemm<StridedTiling>>(info_of<StridedTiling>("strided"));
}
