// Functions of a float without branches or library calls, so that loops over them vectorise.
#pragma once

#include <stdint.h>
#include <string.h>

namespace aicf::cpu {
namespace {  // each instruction set has its own, and the linker must not mix them

template <class To, class From>
inline To reinterpret(From from) {
  To to;
  memcpy(&to, &from, sizeof to);
  return to;
}

/// From the highest power down.
template <class... Lower>
inline float polynomial(float x, float highest, Lower... lower) {
  ((highest = highest * x + lower), ...);
  return highest;
}

/// Within about one unit in the last place. Results under 2^-126 become 0, and over 2^127.5 inf.
inline float fast_exp(float x) {
  constexpr float kRounder = 0x1.8p23F;  // adding it leaves the nearest integer in the low bits
  const float clamped = x > 89.0F ? 89.0F : x;
  const float shifted = clamped * 1.44269504F + kRounder;
  const float whole = shifted - kRounder;
  const float rest = clamped - whole * 0.693359375F + whole * 2.12194440e-4F;  // ln 2, in two parts
  const float series =
      polynomial(rest, 1.0F / 5040, 1.0F / 720, 1.0F / 120, 1.0F / 24, 1.0F / 6, 0.5F);
  const float power = reinterpret<float>((reinterpret<uint32_t>(shifted) + 127) << 23);
  return x < -87.4F ? 0.0F : (series * rest * rest + rest + 1.0F) * power;
}

/// The normal distribution's tail is exp(-x^2 / 2) t P(t) with t = 1 / (1 + |x| / 4). P is a
/// least-squares fit whose relative error is under 3e-8 wherever the tail is a normal float.
inline float fast_gelu(float x) {
  const float t = 4.0F / (4.0F + (x < 0 ? -x : x));
  const float tail =
      fast_exp(-0.5F * x * x) * t *
      polynomial(t, 0.0165038567F, -0.0620514637F, 0.0490931554F, 0.0330069845F, 0.00788001014F,
                 0.0898455869F, 0.0706740137F, 0.0958519551F, 0.0994451775F, 0.0997507348F);
  return x * (x < 0 ? tail : 1.0F - tail);
}

inline float fast_gelu_tanh(float x) {
  return x / (1.0F + fast_exp(x * (-1.59576912F - 0.0713548163F * x * x)));
}

inline float fast_silu(float x) { return x / (1.0F + fast_exp(-x)); }

/// Near zero the exponential's form cancels, so the series serves.
inline float fast_tanh(float x) {
  const float square = x * x;
  const float series =
      x * polynomial(square, 62.0F / 2835, -17.0F / 315, 2.0F / 15, -1.0F / 3, 1.0F);
  return square < 0.0625F ? series : 1.0F - 2.0F / (fast_exp(2.0F * x) + 1.0F);
}

/// Of the low byte.
inline float from_f8e4m3(uint32_t bits) {
  const uint32_t magnitude = bits & 0x7F;
  const auto subnormal =
      reinterpret<uint32_t>(static_cast<float>(static_cast<int32_t>(magnitude)) * 0x1p-9F);
  const uint32_t normal = magnitude == 0x7F ? 0x7FC00000 : (magnitude << 20) + (120 << 23);
  return reinterpret<float>((magnitude < 8 ? subnormal : normal) | (bits & 0x80) << 24);
}

inline float from_bf16(uint16_t bits) { return reinterpret<float>(uint32_t{bits} << 16); }

inline uint16_t to_bf16(float value) {
  const auto bits = reinterpret<uint32_t>(value);
  const bool is_nan = (bits & 0x7FFFFFFF) > 0x7F800000;
  return static_cast<uint16_t>((is_nan ? bits | 0x400000 : bits + 0x7FFF + ((bits >> 16) & 1)) >>
                               16);
}

}  // namespace
}  // namespace aicf::cpu
