// The tile that reads the least shared memory for each product.
#include "variant.cuh"

void aicf::smem_tiled::add_large(sdk::Plugin& plugin) {
  plugin.add<VectorGemm<LargeTiling>>(info_of<LargeTiling>("vector"));
}
