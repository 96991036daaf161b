// Nested loops as a kernel walks them: from one flat index to an offset in each operand.
#pragma once

#include <aicf/sdk/portable.hpp>

namespace aicf::engine {

/// Divides numbers below 2^63 by a multiplication and a shift, since a GPU has no divider.
class Divisor {
 public:
  Divisor() = default;

  /// The multiplier is 2^(64 + shift) / value, rounded up, less its leading bit.
  AICF_HOST_DEVICE explicit Divisor(int64_t value) : value_(value) {
    const auto divisor = static_cast<uint64_t>(value);
    while ((uint64_t{1} << shift_) < divisor) ++shift_;
    uint64_t remainder = (uint64_t{1} << shift_) - divisor;
    for (int bit = 0; bit < 64; ++bit) {
      remainder *= 2;
      multiplier_ = 2 * multiplier_ + (remainder >= divisor ? 1 : 0);
      if (remainder >= divisor) remainder -= divisor;
    }
    narrow_multiplier_ = static_cast<uint32_t>(multiplier_ >> 32) + 1;
    ++multiplier_;
  }

  template <class Index>
  struct Result {
    Index quotient;
    Index remainder;
  };

  [[nodiscard]] AICF_HOST_DEVICE Result<int64_t> divide(int64_t number) const {
    const auto bits = static_cast<uint64_t>(number);
    const auto quotient = static_cast<int64_t>((high_product(bits, multiplier_) + bits) >> shift_);
    return {quotient, number - quotient * value_};
  }

  /// In a fifth of the instructions, when both numbers are below 2^31, as a block's index is.
  [[nodiscard]] AICF_HOST_DEVICE Result<uint32_t> divide(uint32_t number) const {
    const auto high = static_cast<uint32_t>(uint64_t{number} * narrow_multiplier_ >> 32);
    const uint32_t quotient = (high + number) >> shift_;
    return {quotient, number - quotient * static_cast<uint32_t>(value_)};
  }

  [[nodiscard]] AICF_HOST_DEVICE int64_t value() const { return value_; }

 private:
  static AICF_HOST_DEVICE uint64_t high_product(uint64_t a, uint64_t b) {
#ifdef __CUDA_ARCH__
    return __umul64hi(a, b);
#else
    constexpr uint64_t kLow = 0xFFFFFFFF;
    const uint64_t middle = (a >> 32) * (b & kLow) + ((a & kLow) * (b & kLow) >> 32);
    return (a >> 32) * (b >> 32) + (middle >> 32) +
           (((a & kLow) * (b >> 32) + (middle & kLow)) >> 32);
#endif
  }

  int64_t value_ = 1;
  uint64_t multiplier_ = 0;
  uint32_t narrow_multiplier_ = 0;
  int shift_ = 0;
};

/// One number of elements for each operand. The output comes first.
template <int Operands>
struct Offsets {
  int64_t of[Operands];
};

/// The loops that one launch covers, from the innermost. The host runs any deeper ones.
template <int Operands>
struct Loops {
  static constexpr int kMaxInner = 4;

  struct Loop {
    Divisor length;
    Offsets<Operands> stride;
  };

  int64_t count = 1;
  Offsets<Operands> outermost_stride{};  // often of the only loop, and it needs no division
  int inner_depth = 0;
  Loop inner[kMaxInner] = {};

  [[nodiscard]] AICF_HOST_DEVICE Offsets<Operands> offsets(int64_t index) const {
    Offsets<Operands> result{};
#ifdef __CUDA_ARCH__
#pragma unroll 1
#endif
    for (int level = 0; level < inner_depth; ++level) {
      const Loop& loop = inner[level];
      const auto take = [&](const auto step) {
        for (int i = 0; i < Operands; ++i) result.of[i] += step.remainder * loop.stride.of[i];
        index = step.quotient;
      };
      if (count >> 31 == 0) {
        take(loop.length.divide(static_cast<uint32_t>(index)));
      } else {
        take(loop.length.divide(index));
      }
    }
    for (int i = 0; i < Operands; ++i) result.of[i] += index * outermost_stride.of[i];
    return result;
  }
};

}  // namespace aicf::engine
