// The plugin's inner loops, over dense arrays. There is one table for each instruction set.
#pragma once

#include <aicf/builtin_ops.h>

namespace aicf::cpu {

enum class Combine { kAdd, kSub, kMul };

/// No instruction set's tile is larger.
constexpr int64_t kMostTileRows = 6;
constexpr int64_t kMostTileColumns = 64;

/// Attention takes this many keys at a time, which is whole tiles in every instruction set.
constexpr int64_t kBlockKeys = kMostTileColumns;

/// tile += a @ b, or tile = a @ b, for one tile of the output.
template <class T>
struct Panels {
  const T* a;  // element (i, k) is at a[i * a_row_step + k * a_depth_step]
  int64_t a_row_step;
  int64_t a_depth_step;
  const T* b;  // depth rows, as wide as the tile
  int64_t depth;
  T* tile;
  int64_t tile_row_step;
  bool accumulate;
  int64_t b_depth_step = 0;  // for `multiply_part`: the others take a dense b
};

/// Quantised weights that share their zeros and scales, on their way into a panel of b.
template <class T>
struct Codes {
  AicfDtype dtype;        // u4 or f8e4m3
  const uint32_t* words;  // rows of tile_columns, each word holding successive k from its low end
  const T* zeros;         // one for each column
  const T* scales;
  int64_t first, end;  // the rows of the panel to fill
  T* panel;
};

/// Dense rows of a matrix.
template <class T>
struct Rows {
  const T* data = nullptr;
  int64_t step = 0;
  int64_t count = 0;
  int64_t length = 0;
};

/// The online softmax of one query.
template <class T>
struct OnlineSoftmax {
  T* max;     // of the scores so far
  T* totals;  // `lanes` partial sums of their weights, which are exp(score - max)
  T* sums;    // of the values times their weights
  int64_t sum_count;
};

/// T is float or double. In each function `out` may be the very same array as an input.
template <class T>
struct Loops {
  void (*combine)(Combine how, const T* a, const T* b, T* out, int64_t count);
  void (*activate)(AicfActivation activation, const T* x, T* out, int64_t count);
  /// out = (x - center) * scale
  void (*rescale)(const T* x, T center, T scale, T* out, int64_t count);
  /// out = exp(x - center)
  void (*exponentiate)(const T* x, T center, T* out, int64_t count);
  /// The sum of x - center, and that of its squares.
  T (*sum)(const T* x, T center, int64_t count);
  T (*sum_squares)(const T* x, T center, int64_t count);
  /// The largest of sign * x, or NaN if there is one.
  T (*extreme)(const T* x, T sign, int64_t count);
  /// x = cap * tanh(x / cap)
  void (*soft_cap)(T* x, T cap, int64_t count);
  /// Turns kBlockKeys further scores into weights, and brings the rest to the new maximum.
  void (*weigh)(const OnlineSoftmax<T>& softmax, T* scores);
  /// scores = -inf, wherever `is_seen` is 0.
  void (*hide)(const uint8_t* is_seen, T* scores, int64_t count);
  /// Makes the rows the first columns of a matrix of kBlockKeys columns, and repeats the last one.
  void (*transpose)(const Rows<T>& rows, T* columns);
  void (*dequantize)(const Codes<T>& codes);

  /// A whole tile, its first row, and its first rows with all or half of their columns. All give an
  /// element the same bits.
  void (*multiply_panels)(const Panels<T>& panels);
  void (*multiply_one_row)(const Panels<T>& panels);
  void (*multiply_part)(const Panels<T>& panels, int64_t rows, int64_t columns);
  int64_t tile_rows;
  int64_t tile_columns;
  int64_t lanes;  // of a vector
};

struct Kernels {
  const char* instruction_set;
  Loops<float> in_float;
  Loops<double> in_double;
  /// Conversions between float and f16 or bf16.
  void (*widen)(AicfDtype dtype, const uint16_t* x, float* out, int64_t count);
  void (*narrow)(AicfDtype dtype, const float* x, uint16_t* out, int64_t count);
  /// A copy that does not first fetch what it overwrites. Other threads may not see it until the
  /// writer has called `finish_streaming`.
  void (*stream)(const void* from, void* to, size_t bytes);
  void (*finish_streaming)();
  /// Starts to fetch memory into the cache.
  void (*prefetch)(const void* from, size_t bytes);
};

const Kernels& portable_kernels();
const Kernels& avx2_kernels();
const Kernels& avx512_kernels();

}  // namespace aicf::cpu
