// From codes and scales to the 16-bit factors that tensor cores take.
#pragma once

#include <aicf/tile/describe_global.hpp>
#include <aicf/tile/overlap.cuh>
#include <aicf/tile/scheduler.hpp>
#include <cstring>

#include "problem.hpp"

namespace aicf::quantized {

template <class T>
using Pair = std::conditional_t<std::is_same_v<T, __half>, __half2, __nv_bfloat162>;

/// Between a pair and its word.
template <class To, class From>
AICF_DEVICE To same_bits(const From& from) {
  To to;
  memcpy(static_cast<void*>(&to), static_cast<const void*>(&from), sizeof to);
  return to;
}

/// The power of two whose last bit is worth 1, so that a code in its low bits adds to it.
template <class T>
constexpr uint32_t kCodeBase = std::is_same_v<T, __half> ? 0x6400 : 0x4300;

/// The codes of a word of U4Tiles that belong in register `index`, less their zero, exactly.
/// `based_zero` is kCodeBase plus the zero.
template <class T>
AICF_DEVICE Pair<T> widen_u4(uint32_t word, int index, const Pair<T>& based_zero) {
  uint32_t based = 0;
  asm("lop3.b32 %0, %1, 0x000F000F, %2, 0xEA;"  // (a & b) | c
      : "=r"(based)
      : "r"(word >> 4 * index), "r"(kCodeBase<T> * 0x10001));
  return __hsub2(same_bits<Pair<T>>(based), based_zero);
}

AICF_DEVICE __half2 widen_fp8(uint16_t codes) {
  return __nv_cvt_fp8x2_to_halfraw2(codes, __NV_E4M3);
}

/// The scales and zeros of a weight, in any layout.
class Scales {
 public:
  /// Where those of one row start.
  struct Row {
    const char* scales;
    const char* zeros;
  };
  /// As loaded. Nothing waits for the loads until it is used.
  struct Raw {
    uint32_t scale;
    uint32_t zero;
  };

  Scales(const sdk::Matrix& scales, const sdk::Matrix& zeros, int64_t group, int64_t group_rows)
      : scales_(scales),
        zeros_(zeros),
        type_(tile::global_matrix(scales).type),
        per_column_(scales.columns > 1 ? sdk::ceil_div(int64_t{1} << 32, group) : 0),
        last_group_(scales.columns - 1),
        group_rows_(group_rows) {}

  explicit Scales(const Problem& problem)
      : Scales(problem.scales, problem.zeros, problem.group, problem.group_rows) {}

  /// For a multiple of 32. Columns past the edge count as the last group's.
  AICF_DEVICE int group_of(int column) const {
    return min(__umulhi(column, per_column_), last_group_);
  }

  AICF_DEVICE Row row(int expert, int weight_row) const {
    const int row = group_rows_ == 1 ? weight_row : tile::quotient(weight_row, group_rows_);
    return {scales_.at(expert, row), zeros_.at(expert, row)};
  }

  template <Form F>
  AICF_DEVICE Raw load(const Row& row, int group) const {
    const char* scale = scales_.in(row.scales, group);
    if (F != Form::kU4 && type_ == tile::FloatType::kF32) return {*as<uint32_t>(scale), 0};
    const bool has_zero = F == Form::kU4 && zeros_.data != nullptr;
    return {*as<uint16_t>(scale), has_zero ? *as<uint8_t>(zeros_.in(row.zeros, group)) : 8U};
  }

  AICF_DEVICE float scale_of(Raw raw) const {
    if (type_ == tile::FloatType::kF16) return tile::Format<__half>::widen(raw.scale);
    return __uint_as_float(type_ == tile::FloatType::kF32 ? raw.scale : raw.scale << 16);
  }

  /// For scales that are known to be f32, and to have no experts.
  AICF_DEVICE const float* floats(int row, int group) const {
    return as<float>(scales_.in(scales_.at(0, row), group));
  }

  AICF_DEVICE void prefetch(const Row& row, int group) const {
    tile::prefetch(scales_.in(row.scales, group));
    if (zeros_.data != nullptr) tile::prefetch(zeros_.in(row.zeros, group));
  }

 private:
  /// With strides in bytes.
  struct Table {
    explicit Table(const sdk::Matrix& matrix)
        : data(static_cast<const char*>(matrix.data)),
          expert_stride(matrix.batch_stride * sdk::dtype_size(matrix.dtype)),
          row_stride(matrix.row_stride * sdk::dtype_size(matrix.dtype)),
          group_stride(matrix.column_stride * sdk::dtype_size(matrix.dtype)) {}

    AICF_DEVICE const char* at(int expert, int row) const {
      return data + expert * expert_stride + int64_t{row} * row_stride;
    }
    AICF_DEVICE const char* in(const char* row, int group) const {
      return row + int64_t{group} * group_stride;
    }

    const char* data;
    int64_t expert_stride;
    int row_stride;
    int group_stride;
  };

  template <class T>
  static AICF_DEVICE const T* as(const char* address) {
    return reinterpret_cast<const T*>(address);
  }

  Table scales_;
  Table zeros_;
  tile::FloatType type_;
  uint32_t per_column_;  // 2³² / group, rounded up
  uint32_t last_group_;
  int group_rows_;
};

/// How far apart the experts of a weight lie.
inline int64_t expert_bytes(const Problem& problem) {
  if (problem.is_tiled) return sdk::U4Tiles(problem.weight.rows, problem.k()).bytes();
  return problem.weight.batch_stride * sdk::dtype_size(problem.weight.dtype);
}

}  // namespace aicf::quantized
