// Each block adds a tile of BLOCK_N elements, eight to a thread. The library masks the tail.
#include <aicf/tile/vector.cuh>

namespace tile = aicf::tile;

__global__ void add(tile::Span<const T> a, tile::Span<const T> b, tile::Span<T> out) {
  const int64_t at = int64_t{blockIdx.x} * BLOCK_N + threadIdx.x * 8;
  const auto x = tile::load_or_gather<8>(a, at);
  const auto y = tile::load_or_gather<8>(b, at);
  tile::store(out, at, tile::map([](float p, float q) { return p + q; }, x, y));
}
