// The variant that takes any strides and alignment, and the 16-bit types.
#include "variant.cuh"

void aicf::smem_tiled::add_strided(sdk::Plugin& plugin) {
  sdk::VariantInfo info = info_of<StridedTiling>("strided");
  info.flags |= AICF_VARIANT_BATCH_INVARIANT;  // it sums in the order of K, and takes any shape
  plugin.add<ElementGemm<StridedTiling>>(std::move(info));
}
