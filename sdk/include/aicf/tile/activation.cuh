// The ops' activations in f32, accurate to a few units in the last place of their argument.
#pragma once

#include <aicf/sdk/portable.hpp>

namespace aicf::tile {

/// Keeps NaN, which fmaxf would drop.
AICF_DEVICE float relu(float x) { return x < 0.0F ? 0.0F : x; }

/// x / (1 + 2^exponent), by one special-function instruction each for the power and the division.
AICF_DEVICE float divide_by_one_plus_exp2(float x, float exponent) {
  float power = 0;
  float reciprocal = 0;
  asm("ex2.approx.ftz.f32 %0, %1;" : "=f"(power) : "f"(exponent));
  asm("rcp.approx.ftz.f32 %0, %1;" : "=f"(reciprocal) : "f"(1.0F + power));
  return x * reciprocal;
}

AICF_DEVICE float silu(float x) { return divide_by_one_plus_exp2(x, -1.442695041F * x); }

/// (1 + tanh u) / 2 is the logistic function of 2u, which does not cancel in the negative tail.
AICF_DEVICE float gelu_tanh(float x) {
  return divide_by_one_plus_exp2(x, x * fmaf(x * x, -0.1029432396F, -2.302208198F));
}

/// The normal distribution's tail beyond |x| is 2 to a polynomial, to within 3e-8. The polynomial
/// falls for ever, so it needs no clamp.
AICF_DEVICE float gelu(float x) {
  constexpr float kCoefficients[] = {
      2.38881522e-05F, -0.000117735784F, -0.000288016893F, 0.00723961864F,
      -0.0526015289F,  -0.459179664F,    -1.15110769F,     -1.0F};
  float exponent = -1.46328844e-06F;
#pragma unroll
  for (const float coefficient : kCoefficients) exponent = fmaf(exponent, fabsf(x), coefficient);
  float tail = 0;
  asm("ex2.approx.ftz.f32 %0, %1;" : "=f"(tail) : "f"(exponent));
  return x * (x < 0.0F ? tail : 1.0F - tail);
}

}  // namespace aicf::tile
