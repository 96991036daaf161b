// From sums to the output: addends, the activation and the gate, four columns at a time.
#pragma once

#include <aicf/tile/activation.cuh>
#include <aicf/tile/describe_global.hpp>

#include "jobs.hpp"

namespace aicf::quantized {

struct Epilogue {
  explicit Epilogue(const Problem& problem)
      : out(tile::global_matrix(problem.out)),
        bias(tile::global_matrix(problem.bias)),
        c(tile::global_matrix(problem.c)),
        columns{out.columns, problem.is_gated},
        activation(problem.activation),
        stores_quads(sdk::is_half(problem.out.dtype) && problem.out.rows_aligned_to(8) &&
                     problem.n() % 4 == 0) {}

  /// `column` is a multiple of 4, inside the output. `partners` count only if it is gated.
  AICF_DEVICE void finish(int expert, bool has_weights, int row, int column, float4 sums,
                          float4 partners) const {
    float values[4] = {sums.x, sums.y, sums.z, sums.w};
    if (c.data != nullptr) add(c, {row, column}, values);
    if (bias.data != nullptr && has_weights) add(bias, {row, column, expert}, values);
    if (activation != AICF_ACTIVATION_NONE) activate(values);
    if (columns.is_gated) {
      values[0] *= partners.x;
      values[1] *= partners.y;
      values[2] *= partners.z;
      values[3] *= partners.w;
    }
    tile::with_type(out.type, [&]<class T>(T*) {
      T* target = out.address<T>({row, column});
      if constexpr (sizeof(T) == 2) {
        if (stores_quads) {
          *reinterpret_cast<uint2*>(target) = {tile::Format<T>::pack({values[0], values[1]}),
                                               tile::Format<T>::pack({values[2], values[3]})};
          return;
        }
      }
#pragma unroll
      for (int i = 0; i < 4; ++i) {
        if (column + i < out.columns)
          tile::store_element(target + i * out.column_stride, values[i]);
      }
    });
  }

  tile::GlobalMatrix out, bias, c;
  Columns columns;
  AicfActivation activation;
  bool stores_quads;

 private:
  AICF_DEVICE void add(const tile::GlobalMatrix& addend, tile::Coordinate at,
                       float (&values)[4]) const {
    tile::with_type(addend.type, [&]<class T>(T*) {
      const T* source = addend.address<T>(at);
#pragma unroll
      for (int i = 0; i < 4; ++i) {
        values[i] +=
            tile::load_element(source + min(i, out.columns - 1 - at.column) * addend.column_stride);
      }
    });
  }

  AICF_DEVICE void activate(float (&values)[4]) const {
    const auto apply = [&](auto function) {
#pragma unroll
      for (float& value : values) value = function(value);
    };
    switch (activation) {
      case AICF_ACTIVATION_SILU: return apply(tile::silu);
      case AICF_ACTIVATION_GELU: return apply(tile::gelu);
      case AICF_ACTIVATION_GELU_TANH: return apply(tile::gelu_tanh);
      default: return apply(tile::relu);
    }
  }
};

}  // namespace aicf::quantized
