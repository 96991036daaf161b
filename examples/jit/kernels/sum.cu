// The sum or the mean of each row. Each thread adds up its share, and the block combines those.
#include "row.cuh"

__global__ void sum(const T* x, int64_t row_stride, int64_t columns, T* out, int is_mean) {
  float total = 0;
  for_each_vector(own_row(x, row_stride, columns), 0,
                  [&](int64_t, auto values) { total += tile::fold(engine::Sum{}, values); });
  total = whole_block().combine(engine::Sum{}, total);
  if (threadIdx.x == 0) tile::store_element(out + blockIdx.x, is_mean ? total / columns : total);
}
