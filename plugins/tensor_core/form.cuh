// The dtypes and orders of the factors are chosen at run time, by one branch around the main loop.
// That loop is tiny, so one kernel holds a copy for each form, and they share everything else.
#pragma once

#include <cuda_fp8.h>

#include <aicf/tile/convert.cuh>
#include <aicf/tile/shared.cuh>
#include <type_traits>

#include "problem.hpp"

namespace aicf::tensor_core {

struct Form {
  AicfDtype a_dtype;
  AicfDtype b_dtype;
  tile::Order a_order;
  tile::Order b_order;

  static Form of(const GemmArguments& problem) {
    return {problem.a.matrix.dtype, problem.b.matrix.dtype, problem.a.order, problem.b.order};
  }
};

/// A stage that is large enough for every form of a kernel.
template <class Config>
struct Stage {
  using Element = std::conditional_t<
      Config::kInputs == Inputs::kTf32, float,
      std::conditional_t<Config::kInputs == Inputs::kHalf, __half, __nv_fp8_e4m3>>;
  static constexpr auto kLargerOrder =
      Config::shape().takes_row_major_b() ? tile::Order::kRowMajor : tile::Order::kColumnMajor;

  tile::SharedTile<Element, Config::kRows, Config::kDepth> a;
  tile::SharedTile<Element, Config::kDepth, Config::kColumns, kLargerOrder> b;
};

namespace detail {

template <class Config, class TA, class TB, class Visitor>
AICF_DEVICE void with_orders(const Form& form, Visitor&& visit) {
  using enum tile::Order;
  const auto with_b_order = [&]<class A>(A* a) {
    if constexpr (Config::shape().takes_row_major_b()) {
      using B = tile::SharedTile<TB, Config::kDepth, Config::kColumns, kRowMajor>;
      if (form.b_order == kRowMajor) return visit(a, static_cast<B*>(nullptr));
    }
    visit(a, static_cast<tile::SharedTile<TB, Config::kDepth, Config::kColumns, kColumnMajor>*>(
                 nullptr));
  };
  if constexpr (Config::shape().takes_column_major_a()) {
    using A = tile::SharedTile<TA, Config::kRows, Config::kDepth, kColumnMajor>;
    if (form.a_order == kColumnMajor) return with_b_order(static_cast<A*>(nullptr));
  }
  with_b_order(
      static_cast<tile::SharedTile<TA, Config::kRows, Config::kDepth, kRowMajor>*>(nullptr));
}

}  // namespace detail

/// As `with_tile_types`, for code that only moves tiles, to which all dtypes of one size are alike.
template <class Config, class Visitor>
AICF_DEVICE void with_tile_layouts(const Form& form, Visitor&& visit) {
  using Element = typename Stage<Config>::Element;
  detail::with_orders<Config, Element, Element>(form, visit);
}

/// Calls `visit` with null pointers to the tile types of `a` and `b`.
template <class Config, class Visitor>
AICF_DEVICE void with_tile_types(const Form& form, Visitor&& visit) {
  using detail::with_orders;
  if constexpr (Config::kInputs == Inputs::kTf32) {
    with_orders<Config, float, float>(form, visit);
  } else if constexpr (Config::kInputs == Inputs::kHalf) {
    if (form.a_dtype == AICF_BF16)
      return with_orders<Config, __nv_bfloat16, __nv_bfloat16>(form, visit);
    with_orders<Config, __half, __half>(form, visit);
  } else if (form.a_dtype == AICF_F8E4M3) {
    if (form.b_dtype == AICF_F8E4M3)
      return with_orders<Config, __nv_fp8_e4m3, __nv_fp8_e4m3>(form, visit);
    with_orders<Config, __nv_fp8_e4m3, __nv_fp8_e5m2>(form, visit);
  } else {
    if (form.b_dtype == AICF_F8E4M3)
      return with_orders<Config, __nv_fp8_e5m2, __nv_fp8_e4m3>(form, visit);
    with_orders<Config, __nv_fp8_e5m2, __nv_fp8_e5m2>(form, visit);
  }
}

}  // namespace aicf::tensor_core
