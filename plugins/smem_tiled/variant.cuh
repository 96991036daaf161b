// The host side of the variants: from a call to a kernel and its KernelArguments.
#pragma once

#include <aicf/engine/launch.cuh>

#include "kernel.cuh"
#include "selection.hpp"
#include "variants.hpp"

namespace aicf::smem_tiled {

using Kernel = void (*)(KernelArguments);

inline sdk::Gemm gemm_of(const sdk::Call& call, int64_t group = 0) {
  sdk::Gemm gemm(call, group);
  gemm.fold_batches_into_rows();
  return gemm;
}

inline Factor factor_of(const sdk::Matrix& matrix) {
  return {matrix.data, matrix.rows, matrix.row_stride, matrix.column_stride, matrix.batch_stride};
}

inline Plane plane_of(const sdk::Matrix& matrix) {
  return {matrix.data, matrix.dtype, matrix.row_stride, matrix.column_stride, matrix.batch_stride};
}

template <class Tiling>
class TiledGemm : public sdk::Variant {
 public:
  [[nodiscard]] sdk::Support supported(const sdk::Call& call) const override {
    sdk::Support support = support_for_tiles(gemm_of(call), call.device(), facts_of<Tiling>());
    if (call.any_batch() && support.priority != AICF_UNSUPPORTED) return AICF_PRIORITY_GENERIC;
    return support;
  }

  [[nodiscard]] std::unique_ptr<sdk::Prepared> prepare(const sdk::Call& call) const override {
    sdk::load_kernel(kernel_for(gemm_of(call)), sizeof(SharedStorage<Tiling>));
    return {};
  }

  void launch(const sdk::Call& call) const override {
    for (int64_t group = 0, groups = 1; group < groups; ++group) {
      const sdk::Gemm gemm = gemm_of(call, group);
      groups = gemm.groups;
      const sdk::LaunchShape shape{
          .grid = engine::grid_of(tile_count(gemm, Tiling::kRows, Tiling::kColumns)),
          .block = Tiling::kThreads,
          .shared_bytes = sizeof(SharedStorage<Tiling>),
          .overlap = true};
      sdk::launch_kernel(call, kernel_for(gemm), shape, problem_of(gemm));
    }
  }

 private:
  [[nodiscard]] virtual Kernel kernel_for(const sdk::Gemm& gemm) const = 0;

  static KernelArguments problem_of(const sdk::Gemm& gemm) {
    return {.a = factor_of(gemm.a),
            .b = factor_of(gemm.b.transposed()),
            .k = gemm.k,
            .tiles_down = static_cast<uint32_t>(sdk::ceil_div(gemm.m, Tiling::kRows)),
            .tiles_across = static_cast<uint32_t>(sdk::ceil_div(gemm.n, Tiling::kColumns)),
            .epilogue = {.columns = gemm.n,
                         .alpha = static_cast<float>(gemm.attr.alpha),
                         .beta = static_cast<float>(gemm.attr.beta),
                         .activation = gemm.attr.activation,
                         .c = gemm.reads_c() ? plane_of(gemm.c) : Plane{},
                         .bias = plane_of(gemm.bias),
                         .out = plane_of(gemm.out)}};
  }
};

/// f32 in any of the four layouts, loaded 16 bytes at a time.
template <class Tiling>
class VectorGemm : public TiledGemm<Tiling> {
 public:
  [[nodiscard]] sdk::Support supported(const sdk::Call& call) const override {
    const sdk::Support vectors = support_for_vectors(gemm_of(call));
    return vectors.priority == AICF_UNSUPPORTED ? vectors : TiledGemm<Tiling>::supported(call);
  }

 private:
  template <bool AAlongK, bool BAlongK>
  static Kernel kernel() {
    return gemm_kernel<Tiling,
                       VectorLoader<Tiling::kRows, Tiling::kDepth, Tiling::kThreads, AAlongK>,
                       VectorLoader<Tiling::kColumns, Tiling::kDepth, Tiling::kThreads, BAlongK>>;
  }

  [[nodiscard]] Kernel kernel_for(const sdk::Gemm& gemm) const override {
    const bool b_along_k = has_vector_rows(gemm.b.transposed());
    if (has_vector_rows(gemm.a)) return b_along_k ? kernel<true, true>() : kernel<true, false>();
    return b_along_k ? kernel<false, true>() : kernel<false, false>();
  }
};

/// f32, f16 or bf16 with any strides and alignment.
template <class Tiling>
class ElementGemm : public TiledGemm<Tiling> {
  [[nodiscard]] Kernel kernel_for(const sdk::Gemm& gemm) const override {
    return engine::with_float_type(gemm.a.dtype, []<class T>(T) -> Kernel {
      return gemm_kernel<Tiling, ElementLoader<Tiling::kRows, Tiling::kDepth, Tiling::kThreads, T>,
                         ElementLoader<Tiling::kColumns, Tiling::kDepth, Tiling::kThreads, T>>;
    });
  }
};

template <class Tiling>
sdk::VariantInfo info_of(const std::string& loads) {
  return {
      .name = loads + "_" + std::to_string(Tiling::kRows) + "x" + std::to_string(Tiling::kColumns),
      .op = "gemm",
      .device = AICF_DEVICE_CUDA,
      .flags = AICF_VARIANT_DETERMINISTIC | AICF_VARIANT_IN_PLACE | sdk::kNoDeviceState,
      .understands = sdk::kGemmFeatures,
      .samples = {"f32:260x36 f32:36x264", "f32:260x36 f32:264x36.T", "f32:36x260.T f32:36x264",
                  "f32:2x36x260.T f32:2x264x36.T"}};
}

}  // namespace aicf::smem_tiled
