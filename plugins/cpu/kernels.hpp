// The plugin's inner loops, over dense arrays. There is one table for each instruction set.
#pragma once

#include <aicf/builtin_ops.h>

namespace aicf::cpu {

enum class Combine { kAdd, kSub, kMul };

/// The depth of the panels that `multiply_panels` is given is at most this.
constexpr int64_t kPanelDepth = 256;

/// tile += a @ b, or tile = a @ b, for one tile of the output.
template <class T>
struct Panels {
  const T* a;  // element (i, k) is at a[i * a_row_step + k * a_depth_step]
  int64_t a_row_step;
  int64_t a_depth_step;
  const T* b;  // dense: depth rows of tile_columns
  int64_t depth;
  T* tile;
  int64_t tile_row_step;
  bool accumulate;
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

  void (*multiply_panels)(const Panels<T>& panels);
  int64_t tile_rows;
  int64_t tile_columns;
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
