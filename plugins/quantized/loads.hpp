// A weight or the rows of a, as TMA sees them.
#pragma once

#include <aicf/tile/describe.hpp>

namespace aicf::quantized {

template <class Tile, int Rank>
auto load_of(const sdk::Matrix& matrix, const int64_t (&shape)[Rank], const int64_t (&stride)[Rank],
             const int (&box)[Rank - 1]) {
  TensorDesc tensor{};
  tensor.dtype = tile::dtype_of<typename Tile::Element>();
  tensor.data = matrix.data;
  tensor.shape = shape;
  tensor.stride = stride;
  tensor.ndim = Rank;
  tensor.alignment = matrix.alignment;
  return tile::tensor_load<Tile>(tensor, box);
}

/// As [128 bytes of each row, row, along]. The rows are a multiple of 128 bytes long.
template <class Tile>
tile::TensorLoad<3> load_by_lines(const sdk::Matrix& matrix, int lines_in_box, int rows_in_box) {
  const int size = sdk::dtype_size(matrix.dtype);
  const int64_t lines = matrix.columns * size / 128;
  return load_of<Tile>(matrix, {lines, matrix.rows, 128}, {128, matrix.row_stride * size, 1},
                       {static_cast<int>(std::min<int64_t>(lines, lines_in_box)), rows_in_box});
}

}  // namespace aicf::quantized
