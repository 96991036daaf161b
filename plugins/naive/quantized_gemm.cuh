// gemm_quantized and gemm_grouped: the tiles of gemm.cuh, each within one expert's rows. Both
// factors are scaled on their way into shared memory.
#pragma once

#include <aicf/sdk/quantized_gemm.hpp>

#include "gemm.cuh"

namespace aicf::naive {

template <class T>
__device__ T scaled_a(const sdk::QuantizedGemm& gemm, int64_t row, int64_t k) {
  const T value = load<T>(gemm.a, {0, row, k});
  if (gemm.a_scales.dtype == AICF_DTYPE_NONE) return value;
  return value * load<T>(gemm.a_scales, {0, row, k / gemm.group});
}

template <class T>
__device__ T scaled_weight(const sdk::QuantizedGemm& gemm, Position at) {
  const T value = gemm.weight.dtype == AICF_U4
                      ? static_cast<T>(gemm.code(at.batch, at.row, at.column))
                      : load<T>(gemm.weight, at);
  if (gemm.scales.dtype == AICF_DTYPE_NONE) return value;
  const Position group{at.batch, at.row / gemm.group_rows, at.column / gemm.group};
  const auto zero = static_cast<T>(gemm.zero(group.batch, group.row, group.column));
  return (value - zero) * load<T>(gemm.scales, group);
}

template <class T>
__device__ __noinline__ void finish(const sdk::QuantizedGemm& gemm, Position at, T value) {
  if (at.batch < gemm.experts) {
    if (gemm.c.dtype != AICF_DTYPE_NONE) value += load<T>(gemm.c, at);
    if (gemm.bias.dtype != AICF_DTYPE_NONE) value += load<T>(gemm.bias, at);
    value = sdk::activate(gemm.activation, value);
  }
  Operand{gemm.out.data, gemm.out.dtype}.store(offset_in(gemm.out, {0, at.row, at.column}), value);
}

template <class T>
__global__ void __launch_bounds__(kGemmThreads)
    multiply_quantized(const __grid_constant__ sdk::QuantizedGemm gemm) {
  const int64_t across = sdk::ceil_div(gemm.n, kTile);
  for (int64_t tile = blockIdx.x; tile < gemm.runs.blocks(kTile) * across; tile += gridDim.x) {
    const sdk::Runs::Block block = gemm.runs.block(tile / across, kTile);
    if (block.rows.size() == 0) continue;
    const int64_t expert = block.run;
    const int64_t row = block.rows.first;
    const int64_t column = tile % across * kTile;
    const auto a = [&](int i, int64_t k) { return scaled_a<T>(gemm, row + i, k); };
    const auto w = [&](int j, int64_t k) {
      return scaled_weight<T>(gemm, {expert, column + j, k});
    };
    multiply_tile<T>(
        factor(block.rows.size(), gemm.a.column_stride, a),
        factor(gemm.n - column, gemm.weight.column_stride, w), expert < gemm.experts ? gemm.k : 0,
        [&](int i, int j, T sum) { finish(gemm, {expert, row + i, column + j}, sum); });
  }
}

class Quantized : public Fallback<decltype(multiply_quantized<float>)> {
 public:
  using Reader = sdk::QuantizedGemm (*)(const sdk::Call& call);

  explicit Quantized(Reader read)
      : Fallback(multiply_quantized<float>, multiply_quantized<double>), read_(read) {}

  [[nodiscard]] sdk::Support supported(const sdk::Call& call) const override {
    if (sdk::QuantizedGemm::packs_only_weight(call)) return Fallback::supported(call);
    return sdk::unsupported("only the weight may be packed");
  }

  void launch(const sdk::Call& call) const override {
    const sdk::QuantizedGemm gemm = read_(call);
    const int64_t tiles = gemm.runs.blocks(kTile) * sdk::ceil_div(gemm.n, kTile);
    sdk::launch_kernel(call, kernel(call), {grid_for(tiles), kGemmThreads}, gemm);
  }

 private:
  Reader read_;
};

}  // namespace aicf::naive
