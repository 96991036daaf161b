// Casts from and to integers and bools, for the host and the GPU.
#pragma once

#include <aicf/sdk/dtype.hpp>
#include <type_traits>

namespace aicf::sdk {
namespace detail {

/// Any byte but zero is true.
struct Bool {
  uint8_t byte;
};

template <class T>
constexpr bool kIsWhole = std::is_integral_v<T> || std::is_same_v<T, Bool>;

template <class To, class From>
constexpr To cast_value(From x) {
  if constexpr (std::is_same_v<From, Bool>) {
    return cast_value<To>(x.byte != 0 ? 1 : 0);
  } else if constexpr (!std::is_arithmetic_v<From>) {
    return cast_value<To>(static_cast<float>(x));
  } else if constexpr (std::is_same_v<To, Bool>) {
    return {static_cast<uint8_t>(x != 0)};
  } else if constexpr (!std::is_arithmetic_v<To>) {
    return To(static_cast<float>(x));  // by way of f32, as in PyTorch
  } else if constexpr (std::is_integral_v<To> && !std::is_integral_v<From>) {
    using Limits = std::numeric_limits<To>;
    if (x >= static_cast<From>(Limits::max())) return Limits::max();
    if (x > static_cast<From>(Limits::min())) return static_cast<To>(x);
    return x < 0 ? Limits::min() : To{0};  // NaN is neither above nor below
  } else {
    return static_cast<To>(x);
  }
}

}  // namespace detail

/// Whether one of the two is an integer or a bool, so that `cast_integers` serves the pair.
constexpr bool casts_integers(AicfDtype from, AicfDtype to) {
  return !(is_float(from) || is_fp8(from)) || !(is_float(to) || is_fp8(to));
}

/// One operand of `cast_integers`: its elements at `offset`, `offset + stride` and so on.
struct CastLine {
  AicfDtype dtype;
  void* data;
  int64_t offset;
  int64_t stride = 0;
};

/// A float loses its fraction and saturates, and NaN gives 0. An integer keeps its low bits. Any
/// value but zero is true.
constexpr void cast_integers(const CastLine& x, const CastLine& out, int64_t count) {
  const auto visit = [](AicfDtype dtype, const auto& visitor) {
    dtype == AICF_BOOL ? visitor(detail::Bool{}) : void(visit_dtype(dtype, visitor));
  };
  visit(x.dtype, [&]<class From>(From) {
    visit(out.dtype, [&]<class To>(To) {
      if constexpr (detail::kIsWhole<From> || detail::kIsWhole<To>) {
        const From* source = static_cast<const From*>(x.data) + x.offset;
        To* target = static_cast<To*>(out.data) + out.offset;
        const int64_t source_stride = x.stride;  // a store of bytes might change x or out
        const int64_t target_stride = out.stride;
        for (int64_t i = 0, end = count; i < end; ++i) {
          target[i * target_stride] = detail::cast_value<To>(source[i * source_stride]);
        }
      }
    });
  });
}

}  // namespace aicf::sdk
