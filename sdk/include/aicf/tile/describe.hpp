// Host side: describes tensors to the tile library's kernels. Call these in `launch`: they take the
// data pointer, allocate nothing on the device, and cost a fraction of a microsecond.
#pragma once

#include <cuda.h>

#include <aicf/sdk/cuda.hpp>
#include <aicf/tile/describe_global.hpp>
#include <aicf/tile/staging.cuh>
#include <aicf/tile/tensor_load.cuh>
#include <aicf/tile/tma_rules.hpp>
#include <array>

namespace aicf::tile {

struct LoadOptions {
  Sharers sharers{};
  Reuse reuse = Reuse::kNormal;
  /// Filling with zeros is slower than loading. With this, lines that lie past the edge in every
  /// tile are left as they were. That is harmless across K, where they only reach unused results.
  bool clip_lines = false;
  /// L2 fetches 256 bytes at a time from memory, and not 128.
  bool fetch_ahead = true;
};

namespace detail {

inline auto tensor_map_encoder() {
  void* function = nullptr;
  sdk::check(cudaGetDriverEntryPointByVersion("cuTensorMapEncodeTiled", &function, 12000,
                                              cudaEnableDefault),
             "finding the driver's tensor map encoder");
  if (function == nullptr) throw sdk::Error(AICF_ERROR, "this driver is too old for TMA");
  return reinterpret_cast<decltype(&cuTensorMapEncodeTiled)>(function);
}

/// The lengths and the box begin with the innermost dimension, and the strides, in bytes, with the
/// next.
inline TensorMap encode(void* data, int rank, const cuuint64_t* lengths, const cuuint64_t* strides,
                        const cuuint32_t* box, const TileLayout& layout, bool as_load,
                        bool fetch_ahead = true) {
  static const auto encoder = tensor_map_encoder();
  const int64_t size = layout.element_bytes;
  const cuuint32_t steps[] = {1, 1, 1, 1, 1};
  const auto type = size == 1   ? CU_TENSOR_MAP_DATA_TYPE_UINT8
                    : size == 2 ? CU_TENSOR_MAP_DATA_TYPE_UINT16
                    : as_load   ? CU_TENSOR_MAP_DATA_TYPE_TFLOAT32
                                : CU_TENSOR_MAP_DATA_TYPE_FLOAT32;
  const auto swizzle = layout.swizzle_bytes() == 128  ? CU_TENSOR_MAP_SWIZZLE_128B
                       : layout.swizzle_bytes() == 64 ? CU_TENSOR_MAP_SWIZZLE_64B
                                                      : CU_TENSOR_MAP_SWIZZLE_32B;
  const auto promotion = !as_load      ? CU_TENSOR_MAP_L2_PROMOTION_NONE
                         : fetch_ahead ? CU_TENSOR_MAP_L2_PROMOTION_L2_256B
                                       : CU_TENSOR_MAP_L2_PROMOTION_L2_128B;
  CUtensorMap map;
  const CUresult result =
      encoder(&map, type, rank, data, lengths, strides, box, steps, CU_TENSOR_MAP_INTERLEAVE_NONE,
              swizzle, promotion, CU_TENSOR_MAP_FLOAT_OOB_FILL_NONE);
  if (result != CUDA_SUCCESS) {
    throw sdk::Error(AICF_ERROR,
                     "the driver refused a tensor map, with error " + std::to_string(result));
  }
  return std::bit_cast<TensorMap>(map);
}

/// Describes boxes of one panel by `lines` rows in a row-major matrix.
inline TensorMap encode(const sdk::Matrix& matrix, const TileLayout& layout, int lines,
                        bool as_load, bool fetch_ahead = true) {
  const int64_t size = layout.element_bytes;
  const int64_t row_bytes =
      matrix.rows > 1 ? matrix.row_stride * size : sdk::round_up(matrix.columns * size, 16);
  const bool batched = matrix.batch_stride != 0;
  const cuuint64_t lengths[] = {cuuint64_t(matrix.columns), cuuint64_t(matrix.rows),
                                cuuint64_t(batched ? matrix.batches : 1)};
  const cuuint64_t strides[] = {cuuint64_t(row_bytes),
                                cuuint64_t(batched ? matrix.batch_stride * size : row_bytes)};
  const cuuint32_t box[] = {cuuint32_t(layout.swizzle_bytes() / size), cuuint32_t(lines), 1};
  return encode(matrix.data, 3, lengths, strides, box, layout, as_load, fetch_ahead);
}

inline void refuse_if(const std::string& reason, const char* action) {
  if (reason.empty()) return;
  throw sdk::Error(AICF_INVALID_ARGUMENT,
                   std::string("TMA cannot ") + action + " a tensor: " + reason);
}

}  // namespace detail

/// Why TMA cannot load tiles of this type from a tensor, or "" if it can.
template <class Tile>
std::string why_no_tma_load(const sdk::Matrix& matrix) {
  if (matrix.dtype == dtype_of<typename Tile::Element>()) return why_no_tma(matrix, Tile::kOrder);
  return "it is " + std::string(sdk::dtype_name(matrix.dtype)) + ", but the tile holds " +
         std::string(sdk::dtype_name(dtype_of<typename Tile::Element>()));
}

/// A load of tiles whose layout is known only at run time. f32 is rounded to tf32 on the way, since
/// the tensor cores would cut it off.
inline TmaLoad tma_load(const sdk::Matrix& matrix, const TileLayout& layout,
                        LoadOptions options = {}) {
  detail::refuse_if(why_no_tma(matrix, layout.order), "load");
  if (layout.lines() % (8 * options.sharers.count) != 0) {
    detail::refuse_if("its tile does not divide into parts of 8 lines or more", "multicast");
  }
  const auto [count, spacing] = options.sharers;
  const int64_t present = layout.row_major() ? matrix.rows : matrix.columns;
  const int64_t needed = count == 1 ? present : sdk::round_up(present, 8 * count);
  const auto lines = static_cast<int>(options.clip_lines ? std::min<int64_t>(needed, layout.lines())
                                                         : layout.lines());
  const int part_lines = lines / static_cast<int>(count);
  uint32_t first_sharers = 0;
  for (uint32_t i = 0; i < count; ++i) first_sharers |= 1U << (i * spacing);
  return {.map = detail::encode(layout.row_major() ? matrix : matrix.transposed(), layout,
                                part_lines, true, options.fetch_ahead),
          .part_bits = (count - 1) * spacing,
          .lines_per_rank = part_lines / spacing,
          .first_sharers = first_sharers,
          .batch_step = matrix.batch_stride != 0 ? 1 : 0,
          .bytes = static_cast<uint32_t>(layout.panels() * lines * layout.swizzle_bytes()),
          .reuse = options.reuse};
}

/// A load of `Tile`s from a tensor. It throws the reason if the tensor does not qualify.
template <class Tile>
TmaLoad tma_load(const sdk::Matrix& matrix, LoadOptions options = {}) {
  detail::refuse_if(why_no_tma_load<Tile>(matrix), "load");
  return tma_load(matrix, Tile::layout(), options);
}

/// A load of row-major `Tile`s from a tensor of rank 2 to 5. `box` says how far one load reaches in
/// each dimension but the last, and those rows fill the tile from the top, in the tensor's order. A
/// dimension with a stride of 0 has a box of 1. It throws the reason if the tensor does not
/// qualify.
template <class Tile, int Outer>
TensorLoad<Outer + 1> tensor_load(const TensorDesc& tensor, const int (&box)[Outer]) {
  constexpr TileLayout kLayout = Tile::layout();
  static_assert(kLayout.row_major() && Outer <= 4, "it loads row-major tiles, at rank 2 to 5");
  if (tensor.ndim != Outer + 1 || tensor.dtype != dtype_of<typename Tile::Element>()) {
    detail::refuse_if("its rank or dtype is not that of the load", "load");
  }
  detail::refuse_if(why_no_tensor_load(tensor), "load");
  TensorLoad<Outer + 1> load{};
  std::array<cuuint64_t, Outer + 1> lengths{cuuint64_t(tensor.shape[Outer])};
  std::array<cuuint64_t, Outer> strides{};
  std::array<cuuint32_t, Outer + 1> reach{kLayout.swizzle_bytes() / kLayout.element_bytes};
  int lines = 1;
  for (int dim = 0; dim < Outer; ++dim) {
    const bool repeats = tensor.shape[dim] > 1 && tensor.stride[dim] == 0;
    if (repeats && box[dim] > 1) detail::refuse_if("its box spans a stride of 0", "load");
    const bool moves = tensor.shape[dim] > 1 && !repeats;
    load.steps[dim] = repeats ? 0 : 1;
    lengths[Outer - dim] = moves ? tensor.shape[dim] : 1;
    strides[Outer - dim - 1] = moves ? tensor.stride[dim] * kLayout.element_bytes : 16;
    reach[Outer - dim] = box[dim];
    lines *= box[dim];
  }
  if (lines > kLayout.lines()) detail::refuse_if("its box has more rows than the tile", "load");
  load.map = detail::encode(tensor.data, Outer + 1, lengths.data(), strides.data(), reach.data(),
                            kLayout, true);
  load.bytes = kLayout.panels() * lines * kLayout.swizzle_bytes();
  return load;
}

/// A store of accumulators to an f16, bf16 or f32 tensor with any strides: by TMA where it can be.
template <class Accumulator>
TileStore any_store(const sdk::Matrix& matrix) {
  TileStore store{
      .map = {}, .matrix = global_matrix(matrix), .by_tma = why_no_tma_store(matrix).empty()};
  const TileLayout strip = strip_layout(Accumulator::kColumns, sdk::dtype_size(matrix.dtype));
  if (store.by_tma) store.map = detail::encode(matrix, strip, strip.rows, false);
  return store;
}

/// A store of accumulators by TMA. It throws the reason if the tensor does not qualify.
template <class Accumulator>
TileStore tma_store(const sdk::Matrix& matrix) {
  detail::refuse_if(why_no_tma_store(matrix), "store to");
  return any_store<Accumulator>(matrix);
}

template <class Tile>
std::string why_no_tma_load(const TensorDesc& tensor) {
  return why_no_tma_load<Tile>(sdk::Matrix::of(tensor));
}

template <class Tile>
TmaLoad tma_load(const TensorDesc& tensor, LoadOptions options = {}) {
  return tma_load<Tile>(sdk::Matrix::of(tensor), options);
}

template <class Accumulator>
TileStore tma_store(const TensorDesc& tensor) {
  return tma_store<Accumulator>(sdk::Matrix::of(tensor));
}

}  // namespace aicf::tile
