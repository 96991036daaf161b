// From sums to the output: addends, the activation and the gate, four columns at a time.
#pragma once

#include <aicf/tile/activation.cuh>
#include <aicf/tile/describe_global.hpp>

#include "jobs.hpp"

namespace aicf::quantized {

template <int Count>
AICF_DEVICE void activate(AicfActivation activation, float (&values)[Count]) {
  const auto apply = [&](auto function) {
#pragma unroll
    for (float& value : values) value = function(value);
  };
  switch (activation) {
    case AICF_ACTIVATION_NONE: return;
    case AICF_ACTIVATION_SILU: return apply(tile::silu);
    case AICF_ACTIVATION_GELU: return apply(tile::gelu);
    case AICF_ACTIVATION_GELU_TANH: return apply(tile::gelu_tanh);
    default: return apply(tile::relu);
  }
}

struct Epilogue {
  explicit Epilogue(const Problem& problem)
      : out(tile::global_matrix(problem.out)),
        c(tile::global_matrix(problem.c)),
        biases{tile::global_matrix(problem.bias), tile::global_matrix(problem.second.bias),
               tile::global_matrix(problem.third.bias)},
        starts(problem.part_starts()),
        columns{out.columns, problem.is_gated},
        activation(problem.activation),
        is_bare(!problem.c.present() && !problem.bias.present() && !problem.second.bias.present() &&
                !problem.third.bias.present() && activation == AICF_ACTIVATION_NONE &&
                !problem.is_gated),
        stores_quads(sdk::is_half(problem.out.dtype) && problem.out.rows_aligned_to(8) &&
                     problem.n() % 4 == 0) {}

  /// `column` is a multiple of 4, inside the output. `partners` count only if it is gated.
  AICF_DEVICE void finish(int expert, bool has_weights, int row, int column, float4 sums,
                          float4 partners) const {
    float values[4] = {sums.x, sums.y, sums.z, sums.w};
    if (!is_bare) {
      if (c.data != nullptr) add(c, {row, column}, values);
      if (const int part = starts.part_of(column); biases[part].data != nullptr && has_weights) {
        add(biases[part], {row, column - starts.of(part), expert}, values);
      }
      activate(activation, values);
      if (columns.is_gated) {
        values[0] *= partners.x;
        values[1] *= partners.y;
        values[2] *= partners.z;
        values[3] *= partners.w;
      }
    }
    store(row, column, values);
  }

  tile::GlobalMatrix out, c;
  tile::GlobalMatrix biases[kMostParts];
  PartStarts starts;
  Columns columns;
  AicfActivation activation;
  bool is_bare;  // the sums are only rounded
  bool stores_quads;

 private:
  AICF_DEVICE void store(int row, int column, const float (&values)[4]) const {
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
};

}  // namespace aicf::quantized
