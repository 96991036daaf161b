// out = activation(alpha · scales · product + beta · c + bias), on any small set of values that has
// `transform(function(value, coordinate))`. Each branch is taken once for the set, not for each
// value.
#pragma once

#include <aicf/sdk/gemm.hpp>
#include <aicf/tile/activation.cuh>
#include <aicf/tile/describe_global.hpp>
#include <aicf/tile/patch.cuh>
#include <aicf/tile/row_vector.cuh>

#include "addend.cuh"
#include "problem.hpp"

namespace aicf::tensor_core {

struct Epilogue {
  tile::GlobalMatrix a_scale{};
  tile::GlobalMatrix b_scale{};
  tile::GlobalMatrix c{};
  tile::GlobalMatrix bias{};
  float alpha = 1;
  float beta = 0;
  AicfActivation activation = AICF_ACTIVATION_NONE;
  bool is_short = false;  // its kernel has all of it unrolled
  bool scales_vary = false;
  bool is_empty = true;

  static Epilogue of(const sdk::Gemm& gemm, bool is_short = false) {
    const auto varies = [](const sdk::Matrix& scale) {
      return scale.row_stride != 0 || scale.column_stride != 0;
    };
    const bool scales = gemm.attr.alpha != 1 || gemm.a_scale.present() || gemm.b_scale.present();
    return {.a_scale = tile::global_matrix(gemm.a_scale),
            .b_scale = tile::global_matrix(gemm.b_scale),
            .c = tile::global_matrix(gemm.reads_c() ? gemm.c : sdk::Matrix{}),
            .bias = tile::global_matrix(gemm.bias),
            .alpha = static_cast<float>(gemm.attr.alpha),
            .beta = static_cast<float>(gemm.attr.beta),
            .activation = gemm.attr.activation,
            .is_short = is_short,
            .scales_vary = varies(gemm.a_scale) || varies(gemm.b_scale),
            .is_empty = !scales && !gemm.reads_c() && !gemm.bias.present() &&
                        gemm.attr.activation == AICF_ACTIVATION_NONE};
  }

  /// What the product is multiplied by at one place.
  AICF_DEVICE float scale_at(tile::Coordinate at) const {
    float scale = alpha;
    if (a_scale.data != nullptr) scale *= *a_scale.address<float>(at);
    if (b_scale.data != nullptr) scale *= *b_scale.address<float>(at);
    return scale;
  }

  template <class Values>
  AICF_DEVICE void operator()(Values& values) const {
    if (a_scale.data != nullptr || b_scale.data != nullptr) {
      values.transform(
          [&](float value, tile::Coordinate at) { return __fmul_rn(value, scale_at(at)); });
    } else if (alpha != 1) {
      values.transform([&](float value, tile::Coordinate) { return __fmul_rn(value, alpha); });
    }
    if (c.data != nullptr) add(values, c, beta);
    if (bias.data != nullptr) add(values, bias, 1);
    if (activation == AICF_ACTIVATION_GELU) {
      values.transform([](float value, tile::Coordinate) { return tile::gelu(value); });
    }
    activate_short(values.values);
  }

  /// Starts bringing in what `store` will read. `origin` is the place of the block's tile.
  template <class Accumulator>
  AICF_DEVICE void prefetch(const Accumulator& sums, tile::Coordinate origin) const {
    if (is_empty) return;
    const tile::Coordinate corner{origin.row + sums.first_row(), origin.column, origin.batch};
    if (bias.data != nullptr) tile::RowVector<Accumulator::kColumns>::prefetch(bias, corner);
    if (c.data != nullptr && is_short) Addend<Accumulator>::prefetch(c, corner);
  }

  /// Takes an accumulator through all of it to the output. `scale` is scale_at any place. With
  /// `may_defer`, a plain store is only started, and the caller has the writer continue it.
  template <bool MayHaveScales = false, class Accumulator, class Writer>
  AICF_DEVICE void store(Accumulator& sums, tile::Coordinate origin, float scale, Writer& writer,
                         bool may_defer = false) const {
    if (is_short && !is_empty) {
      const tile::Coordinate corner{origin.row + sums.first_row(), origin.column, origin.batch};
      apply_short<MayHaveScales>(sums, corner, scale);
    }
    if (!is_short || !writer.can_start_store()) {
      writer.store_by_patches(sums, origin, [&](tile::Patch& patch) {
        if (!is_short) (*this)(patch);
      });
    } else if (may_defer) {
      writer.start_store(sums, origin);
    } else {
      writer.store_by_tma(sums, origin);
    }
  }

  /// Every activation but the exact GELU, whose code is twice as long.
  template <int Count>
  AICF_DEVICE void activate_short(float (&values)[Count]) const {
    if (activation == AICF_ACTIVATION_GELU_TANH) {
#pragma unroll
      for (int i = 0; i < Count; ++i) values[i] = tile::gelu_tanh(values[i]);
    } else if (activation == AICF_ACTIVATION_RELU) {
#pragma unroll
      for (int i = 0; i < Count; ++i) values[i] = tile::relu(values[i]);
    } else if (activation == AICF_ACTIVATION_SILU) {
#pragma unroll
      for (int i = 0; i < Count; ++i) values[i] = tile::silu(values[i]);
    }
  }

 private:
  /// The usual epilogues of a linear layer, unrolled over a whole accumulator whose first element
  /// is at `corner`. It rounds exactly as the general form does.
  template <bool MayHaveScales, class Accumulator>
  AICF_DEVICE void apply_short(Accumulator& sums, tile::Coordinate corner, float scale) const {
    using RowVector = tile::RowVector<Accumulator::kColumns>;
    auto& values = sums.values;
    if (MayHaveScales && scales_vary) {
      if constexpr (MayHaveScales) apply_scales(sums, corner);
    } else if (scale != 1) {
#pragma unroll
      for (int i = 0; i < Accumulator::kValues; ++i) values[i] = __fmul_rn(values[i], scale);
    }
    if (c.data != nullptr) Addend<Accumulator>::add(sums, beta, c, corner);
    if (bias.data != nullptr) {
      RowVector(bias, corner).template for_each<Accumulator::kValues>([&](int i, float term) {
        values[i] += term;
      });
    }
    activate_short(values);
  }

  template <class Values>
  static AICF_DEVICE void add(Values& values, const tile::GlobalMatrix& term, float factor) {
    tile::with_type(term.type, [&]<class T>(T*) {
      if (term.row_stride == 0 && term.column_stride == 1) {  // a bias: rows share their loads
        values.transform([&](float value, tile::Coordinate at) {
          return fmaf(factor, tile::load_element(term.address<T>({0, 0, at.batch}) + at.column),
                      value);
        });
      } else {
        values.transform([&](float value, tile::Coordinate at) {
          return fmaf(factor, tile::load_element(term.address<T>(at)), value);
        });
      }
    });
  }

  template <class Accumulator>
  AICF_DEVICE void apply_scales(Accumulator& sums, tile::Coordinate corner) const {
    static_assert(Accumulator::kRows == 64, "each thread must hold two rows");
    float by_row[2] = {alpha, alpha};
#pragma unroll
    for (int half = 0; half < 2; ++half) {
      if (a_scale.data == nullptr) break;
      const int row =
          corner.row +
          Accumulator::layout().position(threadIdx.x % tile::kWarpgroupSize, 2 * half).row;
      by_row[half] *= *a_scale.address<float>(a_scale.clamp({row}));
    }
    const auto scale = [&](int i, float by_column) {
      sums.values[i] = __fmul_rn(sums.values[i], by_row[i / 2 % 2] * by_column);
    };
    if (b_scale.data != nullptr) {
      tile::RowVector<Accumulator::kColumns>(b_scale, corner)
          .template for_each<Accumulator::kValues>(scale);
    } else {
#pragma unroll
      for (int i = 0; i < Accumulator::kValues; ++i) scale(i, 1);
    }
  }
};

}  // namespace aicf::tensor_core
