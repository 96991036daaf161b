// Three passes over a row: its maximum, the sum of its exponentials, and the results. The later two
// find the row in the cache.
#include "row.cuh"

__global__ void softmax(const T* x, int64_t x_stride, T* out, int64_t out_stride, int64_t columns) {
  const auto row = own_row(x, x_stride, columns);
  const float lowest = engine::Max::identity();
  auto block = whole_block();

  float largest = lowest;
  for_each_vector(row, lowest, [&](int64_t, auto values) {
    largest = engine::Max{}(largest, tile::fold(engine::Max{}, values));
  });
  largest = block.combine(engine::Max{}, largest);

  const auto weight = [&](float value) { return expf(value - largest); };
  float total = 0;
  for_each_vector(row, lowest, [&](int64_t, auto values) {
    total += tile::fold(engine::Sum{}, tile::map(weight, values));
  });
  const float scale = 1 / block.combine(engine::Sum{}, total);

  for_each_vector(row, lowest, [&](int64_t at, auto values) {
    const auto shares = tile::map([&](float value) { return weight(value) * scale; }, values);
    tile::store(own_row(out, out_stride, columns), at, shares);
  });
}
