// The error bounds against models of right and of wrong arithmetic.
#include <doctest/doctest.h>

#include <cmath>

#include "ops/problem.hpp"

namespace aicf::test {
namespace {

using Line = std::span<const double>;
using Dot = std::function<double(Line, Line)>;

double f32(double value) { return static_cast<float>(value); }

/// Cuts `value` toward zero, to the last of `bits` places counted from the top of `scale`.
double truncated(double value, int bits, double scale) {
  if (scale == 0) return 0;
  const double unit = std::ldexp(1.0, std::ilogb(scale) - bits + 1);
  return std::trunc(value / unit) * unit;
}

/// Adds one term after another, and rounds the total to `dtype` after every `step` of them.
Dot sequential(AicfDtype dtype, size_t step = 1) {
  return [=](Line a, Line b) {
    double total = 0;
    for (size_t i = 0; i < a.size(); ++i) {
      total = f32(total + f32(a[i] * b[i]));
      if (dtype != AICF_F32 && (i + 1) % step == 0) total = rounded_to(dtype, total);
    }
    return total;
  };
}

/// Aligns `step` products and the total to the largest of them, and truncates each and their sum.
Dot tensor_core(size_t step, int aligned_bits, int kept_bits) {
  return [=](Line a, Line b) {
    double total = 0;
    for (size_t first = 0; first < a.size(); first += step) {
      const size_t end = std::min(first + step, a.size());
      double largest = std::abs(total);
      for (size_t i = first; i < end; ++i) largest = std::max(largest, std::abs(a[i] * b[i]));
      for (size_t i = first; i < end; ++i) total += truncated(a[i] * b[i], aligned_bits, largest);
      total = truncated(total, kept_bits, total);
    }
    return total;
  };
}

/// Adds the results of `dot` on blocks of k in f32, each first rounded to `dtype`.
Dot in_blocks(size_t block, const Dot& dot, AicfDtype dtype = AICF_F32) {
  return [=](Line a, Line b) {
    double total = 0;
    for (size_t first = 0; first < a.size(); first += block) {
      const size_t count = std::min(block, a.size() - first);
      total = f32(total + rounded_to(dtype, dot(a.subspan(first, count), b.subspan(first, count))));
    }
    return total;
  };
}

Dot with_factors(double (*change)(double), const Dot& dot) {
  return [=](Line a, Line b) {
    Values new_a(a.begin(), a.end());
    Values new_b(b.begin(), b.end());
    for (double& value : new_a) value = change(value);
    for (double& value : new_b) value = change(value);
    return dot(new_a, new_b);
  };
}

double cut_to_tf32(double value) { return truncated(value, 11, value); }
double round_to_tf32(double value) { return rounded_to(AICF_F16, value * 1024) / 1024; }
double round_to_bf16(double value) { return rounded_to(AICF_BF16, value); }

double all_but_last(Line a, Line b) { return sequential(AICF_F32)(a.first(a.size() - 1), b); }

/// `side` rows by `side` columns, with an f32 output, whose rounding hides little.
Problem gemm(const std::string& dtype, int k, int side = 6, const std::string& more = "") {
  const std::string factor = " " + dtype + ":" + std::to_string(side) + "x" + std::to_string(k);
  return Problem("gemm" + factor + factor + ".T out_dtype=f32 " + more);
}

bool passes(const Problem& problem, const Dot& dot, AicfPrecision precision = AICF_PRECISION_FULL) {
  const Values a = problem.get("a");
  const Values b = problem.get("b");
  const auto side = static_cast<size_t>(problem.operand("a").spec.shape[0]);
  const size_t k = a.size() / side;
  const auto expected = problem.expected(precision);
  Values column(k);
  for (size_t j = 0; j < side; ++j) {
    for (size_t i = 0; i < k; ++i) column[i] = b[i * side + j];
    for (size_t i = 0; i < side; ++i) {
      if (!admits(expected[i * side + j], AICF_F32, dot(Line(a).subspan(i * k, k), column))) {
        return false;
      }
    }
  }
  return true;
}

/// Checks `dot` on data of both signs, of one sign, and of one value.
void check_passes(Problem problem, const Dot& dot, AicfPrecision precision = AICF_PRECISION_FULL) {
  INFO(problem.line());
  CHECK(passes(problem, dot, precision));
  for (const char* name : {"a", "b"}) {
    const Values values = problem.get(name);
    problem.fill(name, [&](int64_t i) { return std::abs(values[i]); });
  }
  CHECK(passes(problem, dot, precision));
  CHECK(passes(problem.set("a", {0.7}).set("b", {1.3}), dot, precision));
}

TEST_CASE("gemm admits f32 sums, and the tensor cores' truncation") {
  for (const int k : {1, 2, 17, 129, 2000, 100000}) {
    const int side = k > 2000 ? 1 : 4;
    check_passes(gemm("f32", k, side), sequential(AICF_F32));
    check_passes(gemm("f16", k, side), tensor_core(16, 26, 24));
    check_passes(gemm("bf16", k, side), tensor_core(8, 25, 24));
    check_passes(gemm("f8e4m3", k, side), in_blocks(128, tensor_core(32, 14, 14)));
    for (const auto to_tf32 : {cut_to_tf32, round_to_tf32}) {
      check_passes(gemm("f32", k, side, "allow_tf32=true"),
                   with_factors(to_tf32, tensor_core(4, 25, 24)), AICF_PRECISION_TF32);
    }
  }
}

TEST_CASE("gemm fails a narrow accumulator, narrow partial sums and a dropped term") {
  for (const int k : {32, 1024, 16384}) {
    INFO(k);
    CHECK_FALSE(passes(gemm("f16", k), sequential(AICF_F16, 16)));
    CHECK_FALSE(passes(gemm("bf16", k), sequential(AICF_BF16, 16)));
    CHECK_FALSE(passes(gemm("bf16", k), in_blocks(k / 2, sequential(AICF_F32), AICF_BF16)));
    for (const char* dtype : {"f32", "f16", "bf16"})
      CHECK_FALSE(passes(gemm(dtype, k), all_but_last));
  }
  CHECK_FALSE(passes(gemm("f8e4m3", 4096), all_but_last));
  CHECK_FALSE(
      passes(gemm("f8e4m3", 16384).set("a", {1.125}).set("b", {1.375}), tensor_core(32, 14, 14)));
}

TEST_CASE("gemm admits tf32 only where it is both allowed and claimed") {
  const Dot tf32 = with_factors(round_to_tf32, sequential(AICF_F32));
  for (const int k : {1, 64, 16384}) {
    INFO(k);
    const Problem allowed = gemm("f32", k, 6, "allow_tf32=true");
    CHECK(passes(allowed, tf32, AICF_PRECISION_TF32));
    CHECK_FALSE(passes(allowed, tf32, AICF_PRECISION_FULL));
    CHECK_FALSE(passes(gemm("f32", k), tf32, AICF_PRECISION_TF32));
  }
  CHECK_FALSE(passes(gemm("f32", 512, 16, "allow_tf32=true"),
                     with_factors(round_to_bf16, sequential(AICF_F32)), AICF_PRECISION_TF32));
}

TEST_CASE("a variant that claims f16 arithmetic is held to that") {
  CHECK(passes(gemm("f16", 1024), sequential(AICF_F16), AICF_PRECISION_F16));
  CHECK_FALSE(passes(gemm("f16", 64), all_but_last, AICF_PRECISION_F16));
}

TEST_CASE("an element is left open only where correct kernels differ") {
  const auto bound = [](const Problem& problem) { return problem.expected()[0].error_bound; };
  CHECK(bound(Problem("reduce f32:3").set("x", {3e38, 3e38, -3e38})) == kInf);
  CHECK(bound(Problem("reduce f64:3").set("x", {3e38, 3e38, -3e38})) < kInf);
  CHECK(bound(Problem("reduce f32:3").set("x", {3e38, 3e38, kNan})) == 0);
  CHECK(bound(Problem("rms_norm bf16:4").set("x", {1e30})) == kInf);
  CHECK(bound(Problem("rms_norm bf16:2").set("x", {1, kInf})) == kInf);
  CHECK(bound(Problem("gemm f32:1x1 f32:1x1 alpha=0").set("a", {kNan})) == kInf);
  CHECK(bound(Problem("gemm f32:1x1 f32:1x1 alpha=2").set("a", {kNan})) == 0);
}

TEST_CASE("gemm's scales may be applied in any order, so only their extremes leave a result open") {
  const auto is_open = [](double a, double a_scale, double b_scale) {
    Problem problem("gemm f8e4m3:1x1 f8e4m3:1x1 a_scale=f32:1 b_scale=f32:1");
    problem.set("a", {a}).set("b", {0x1p-9}).set("a_scale", {a_scale}).set("b_scale", {b_scale});
    return problem.expected()[0].error_bound == kInf;
  };
  CHECK(is_open(0, 3e38, 4));           // the scales' product overflows
  CHECK(is_open(448, 3e38, 1e-5));      // a scaled factor does
  CHECK(is_open(0x1p-9, 1e-37, 1e30));  // the sum underflows at the first scale
  CHECK_FALSE(is_open(448, 1e30, 1e-30));
  CHECK_FALSE(is_open(0, 1e18, 1e18));
  CHECK_FALSE(is_open(1, 1e-30, 1e-30));
}

TEST_CASE("the exact ops have no tolerance") {
  for (const char* line :
       {"add f16:9 f16:9", "sub f32:9 f32:9", "mul bf16:9 bf16:9", "relu f64:9",
        "cast f32:9 dtype=f8e4m3", "reduce f32:9 kind=max", "reduce f16:9 kind=min"}) {
    for (const auto& expected : Problem(line).expected()) CHECK(expected.error_bound == 0);
  }
}

/// Whether `kernel`, which maps a row to its results in f32, is within the bounds.
bool passes_on_row(const Problem& problem, const std::function<Values(const Values&)>& kernel) {
  const AicfDtype dtype = problem.operand("out").spec.dtype;
  return std::ranges::equal(problem.expected(), kernel(problem.get("x")),
                            [&](const sdk::Expected& expected, double got) {
                              return admits(expected, dtype, rounded_to(dtype, got));
                            });
}

double sum_in(AicfDtype dtype, const Values& terms) {
  return sequential(dtype)(terms, Values(terms.size(), 1));
}

TEST_CASE("reduce admits a sequential f32 sum, but not a narrower or shorter one") {
  Problem problem("reduce f32:30000");
  const auto in = [](AicfDtype dtype) {
    return [=](const Values& x) { return Values{sum_in(dtype, x)}; };
  };
  CHECK(passes_on_row(problem, in(AICF_F32)));
  CHECK_FALSE(passes_on_row(problem, in(AICF_F16)));
  CHECK_FALSE(
      passes_on_row(problem, [](const Values& x) { return Values{sum_in(AICF_F32, x) - x[0]}; }));
  CHECK(passes_on_row(problem.set("x", {0.1}), in(AICF_F32)));
  CHECK(passes_on_row(problem.set("x", {0.1, -0.3}), in(AICF_F32)));
  CHECK(
      passes_on_row(problem.fill("x", [](int64_t i) { return i == 0 ? 1 : 5e-8; }), in(AICF_F32)));
}

TEST_CASE("one form of gelu does not pass for the other") {
  const auto with_tanh = [](Values x) {
    for (double& v : x)
      v = f32(0.5 * v * (1 + f32(std::tanh(0.7978845608 * (v + 0.044715 * v * v * v)))));
    return x;
  };
  CHECK(passes_on_row(Problem("gelu f32:256 approximate=tanh"), with_tanh));
  CHECK_FALSE(passes_on_row(Problem("gelu f32:256"), with_tanh));
  CHECK_FALSE(passes_on_row(Problem("gelu bf16:256"), with_tanh));
}

TEST_CASE("softmax fails a narrow total, and exponentials that are rounded twice") {
  const auto softmax = [](AicfDtype powers, AicfDtype total) {
    return [=](Values x) {
      const double max = std::ranges::max(x);
      for (double& value : x) value = rounded_to(powers, std::exp(f32(value - max)));
      const double sum = sum_in(total, x);
      for (double& value : x) value /= sum;
      return x;
    };
  };
  CHECK(passes_on_row(Problem("softmax f32:50257"), softmax(AICF_F32, AICF_F32)));
  CHECK_FALSE(passes_on_row(Problem("softmax f16:1000"), softmax(AICF_F32, AICF_F16)));
  CHECK_FALSE(passes_on_row(Problem("softmax bf16:1000"), softmax(AICF_BF16, AICF_F32)));
}

TEST_CASE("layer_norm on a large mean admits two passes, but not E[x^2] - E[x]^2") {
  const auto layer_norm = [](bool two_passes) {
    return [=](const Values& x) {
      const auto count = static_cast<double>(x.size());
      const double mean = f32(sum_in(AICF_F32, x) / count);
      Values deviations = x;
      for (double& value : deviations) value = f32(value - mean);
      const auto mean_square = [&](const Values& v) {
        return f32(sequential(AICF_F32)(v, v) / count);
      };
      const double variance =
          two_passes ? mean_square(deviations) : mean_square(x) - f32(mean * mean);
      for (double& value : deviations) value /= std::sqrt(variance + 1e-5);
      return deviations;
    };
  };
  for (const std::string length : {"46", "768", "8192"}) {
    INFO(length);
    Problem problem("layer_norm f32:" + length);
    const Values noise = problem.get("x");
    problem.fill("x", [&](int64_t i) { return 3000 + noise[i]; });
    CHECK(passes_on_row(problem, layer_norm(true)));
    // In the longest row, a sequential sum is itself too coarse for the spread.
    if (length != "8192") CHECK_FALSE(passes_on_row(problem, layer_norm(false)));
    CHECK(passes_on_row(problem.set("x", {1.1}), layer_norm(true)));
  }
}

}  // namespace
}  // namespace aicf::test
