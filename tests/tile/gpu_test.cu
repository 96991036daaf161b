// The parts of the library that no bundled kernel uses.
#include <doctest/doctest.h>

#include <aicf/tile.cuh>

namespace {

namespace sdk = aicf::sdk;
namespace tile = aicf::tile;
using Tile = tile::SharedTile<__half, 64, 64>;
using Product = tile::Accumulator<64, 64>;

/// Gives the sum and the maximum of each row of a × aᵀ, with the left factor in registers.
__global__ void fold_product(const __grid_constant__ tile::TensorLoad<5> source, float2* rows) {
  tile::SharedMemory shared;
  tile::Ring<Tile, 1> ring(shared, 4);
  if (threadIdx.x == 0) {
    const auto [stage, barrier] = ring.wait_until_empty(source.bytes);
    source.load(stage, {1, 5, 1, 4, 0}, barrier);
  }
  const Tile& a = ring.wait_until_full();
  tile::RegisterTile<__half, 64, 64> left;
  left.load(a);
  Product c;
  c.add_product(left, a.transposed());
  c.wait();
  const auto sums = tile::row_sums(c);
  const auto maxima = tile::row_maxima(c);
  for (int slot = 0; slot < 2; ++slot) {
    rows[tile::row_in_slot<Product>(slot)] = {sums[slot], maxima[slot]};
  }
}

}  // namespace

TEST_CASE("a box of rank 5 is loaded in order, and the rows of its product are folded") {
  cudaDeviceProp gpu{};
  sdk::check(cudaGetDeviceProperties(&gpu, 0), "reading the GPU");
  if (gpu.major != 9) {
    MESSAGE("skipped: it needs sm_90a");
    return;
  }
  // The second dimension repeats, and the box reaches past the end of the third.
  const int64_t shape[] = {2, 7, 4, 20, 64};
  const int64_t strides[] = {5120, 0, 64, 256, 1};
  __half* elements = nullptr;
  float2* rows = nullptr;
  sdk::check(cudaMallocHost(&elements, 10240 * sizeof(__half)), "allocating");
  sdk::check(cudaMallocHost(&rows, 64 * sizeof(float2)), "allocating");
  const auto value_at = [](int offset) { return offset * 37 % 101 % 7 - 3; };
  for (int i = 0; i < 10240; ++i) elements[i] = __int2half_rn(value_at(i));
  aicf::TensorDesc tensor{};
  tensor.data = elements;
  tensor.dtype = AICF_F16;
  tensor.ndim = 5;
  tensor.shape = shape;
  tensor.stride = strides;
  tensor.alignment = 16;

  fold_product<<<1, 128, 1024 + sizeof(Tile)>>>(tile::tensor_load<Tile>(tensor, {1, 1, 4, 16}),
                                                rows);
  sdk::check(cudaDeviceSynchronize(), "the kernel");

  const auto a = [&](int row, int k) {
    return row < 48 ? value_at(5120 + (1 + row / 16) * 64 + (4 + row % 16) * 256 + k) : 0;
  };
  for (int row = 0; row < 64; ++row) {
    int sum = 0;
    int maximum = 0;
    for (int column = 0; column < 64; ++column) {
      int product = 0;
      for (int k = 0; k < 64; ++k) product += a(row, k) * a(column, k);
      sum += product;
      maximum = std::max(maximum, product);
    }
    CHECK(rows[row].x == static_cast<float>(sum));
    CHECK(rows[row].y == static_cast<float>(maximum));
  }
}
