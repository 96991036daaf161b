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
    AICF_DEVICE const char* scale_at(int group) const {
      return scales + int64_t{group} * scale_stride;
    }
    AICF_DEVICE const char* zero_at(int group) const {
      return zeros + int64_t{group} * zero_stride;
    }

    const char* scales;
    const char* zeros;  // null if there are none
    int scale_stride;
    int zero_stride;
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

  explicit Scales(const Problem& problem, int part = 0)
      : Scales(problem.part(part).scales, problem.part(part).zeros, problem.group,
               problem.group_rows) {}

  /// For a multiple of 32. Columns past the edge count as the last group's.
  AICF_DEVICE int group_of(int column) const {
    return min(__umulhi(column, per_column_), last_group_);
  }

  AICF_DEVICE Row row(int expert, int weight_row) const {
    const int row = group_rows_ == 1 ? weight_row : tile::quotient(weight_row, group_rows_);
    return {scales_.at(expert, row), zeros_.at(expert, row), scales_.group_stride,
            zeros_.group_stride};
  }

  template <Form F>
  AICF_DEVICE Raw load(const Row& row, int group) const {
    const char* scale = row.scale_at(group);
    if (F != Form::kU4 && type_ == tile::FloatType::kF32) return {*as<uint32_t>(scale), 0};
    const bool has_zero = F == Form::kU4 && row.zeros != nullptr;
    return {*as<uint16_t>(scale), has_zero ? *as<uint8_t>(row.zero_at(group)) : 8U};
  }

  AICF_DEVICE float scale_of(Raw raw) const {
    return type_ == tile::FloatType::kF32 ? __uint_as_float(raw.scale) : half_scale_of(raw.scale);
  }
  AICF_DEVICE float half_scale_of(uint16_t bits) const {
    return type_ == tile::FloatType::kF16 ? tile::Format<__half>::widen(bits)
                                          : tile::Format<__nv_bfloat16>::widen(bits);
  }

  AICF_DEVICE int64_t bytes_between_rows() const { return scales_.row_stride; }
  [[nodiscard]] AICF_HOST_DEVICE bool has_zeros() const { return zeros_.data != nullptr; }

  AICF_DEVICE void prefetch(const Row& row, int group) const {
    tile::prefetch(row.scale_at(group));
    if (row.zeros != nullptr) tile::prefetch(row.zero_at(group));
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
