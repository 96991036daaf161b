// Finishes four neighbouring outputs: activation(alpha · product + beta · c + bias). It runs once
// for thousands of multiplications, so every choice in it is made at run time.
#pragma once

#include <aicf/builtin_ops.h>

#include <aicf/tile/activation.cuh>
#include <aicf/tile/vector.cuh>

namespace aicf::smem_tiled {

using Four = tile::Vector<float, 4>;

/// An m × n operand of f32, f16 or bf16. Null data is an absent one.
struct Plane {
  void* data;
  AicfDtype dtype;
  int64_t row_stride;
  int64_t column_stride;
  int64_t batch_stride;

  /// Calls `visit` with a pointer to the start of a row.
  template <class Visitor>
  AICF_DEVICE void with_row(int64_t batch, int64_t row, const Visitor& visit) const {
    const int64_t offset = batch * batch_stride + row * row_stride;
    if (dtype == AICF_F32) {
      visit(static_cast<float*>(data) + offset);
    } else if (dtype == AICF_F16) {
      visit(static_cast<__half*>(data) + offset);
    } else {
      visit(static_cast<__nv_bfloat16*>(data) + offset);
    }
  }
};

struct Epilogue {
  int64_t columns;
  float alpha;
  float beta;
  AicfActivation activation;
  Plane c, bias, out;

  AICF_DEVICE void finish(int64_t batch, int64_t row, int64_t column, const Four& product) const {
    Four values = tile::map([&](float x) { return alpha * x; }, product);
    const auto add = [&](const Plane& plane, float weight) {
      if (plane.data == nullptr) return;
      plane.with_row(batch, row, [&]<class T>(const T* start) {
        const tile::Span<const T> span{start, columns, plane.column_stride};
        values = tile::map([&](float sum, float x) { return fmaf(weight, x, sum); }, values,
                           tile::load_or_gather<4>(span, column));
      });
    };
    add(c, beta);
    add(bias, 1.0F);
    if (activation != AICF_ACTIVATION_NONE) {
      values = tile::map([&](float x) { return activate(x); }, values);
    }
    out.with_row(batch, row, [&]<class T>(T* start) {
      tile::store(tile::Span<T>{start, columns, out.column_stride}, column, values);
    });
  }

  AICF_DEVICE float activate(float x) const {
    switch (activation) {
      case AICF_ACTIVATION_RELU: return tile::relu(x);
      case AICF_ACTIVATION_GELU: return tile::gelu(x);
      case AICF_ACTIVATION_GELU_TANH: return tile::gelu_tanh(x);
      default: return tile::silu(x);
    }
  }
};

}  // namespace aicf::smem_tiled
