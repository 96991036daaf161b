// The quantised products' error bound against models of kernels, their cost and their format.
#include <doctest/doctest.h>

#include <aicf/sdk/quantized.hpp>
#include <cmath>

#include "ops/problem.hpp"

namespace aicf::test {
namespace {

constexpr size_t kGroup = 128;
constexpr size_t kSide = 8;

/// A kernel for u4 weights. It rounds each thing to its dtype, and the defaults are exact enough.
struct Dequantizer {
  AicfDtype scale = AICF_F32;
  AicfDtype weight = AICF_F32;
  AicfDtype accumulator = AICF_F32;  // after every 16 products
  bool scales_sums = false;          // of each group, rather than the weights
  bool repeats_scale = false;        // the last group gets that of the one before it

  [[nodiscard]] float dot(std::span<const double> a, const double* codes,
                          const double* scales) const {
    float total = 0;
    for (size_t first = 0; first < a.size(); first += kGroup) {
      const size_t end = std::min(first + kGroup, a.size());
      const size_t group = first / kGroup - (repeats_scale && end == a.size() ? 1 : 0);
      const double factor = rounded_to(scale, scales[group]);
      float sum = scales_sums ? 0 : total;
      for (size_t i = first; i < end; ++i) {
        sum += static_cast<float>(a[i] *
                                  rounded_to(weight, (codes[i] - 8) * (scales_sums ? 1 : factor)));
        if (i % 16 == 15) sum = static_cast<float>(rounded_to(accumulator, sum));
      }
      total = scales_sums ? total + sum * static_cast<float>(factor) : sum;
    }
    return total;
  }

  [[nodiscard]] bool passes(const Problem& problem) const {
    const Values a = problem.get("a");
    const Values codes = problem.get("weight");
    const Values scales = problem.get("scales");
    const size_t k = a.size() / kSide;
    Values got;
    for (size_t i = 0; i < kSide * kSide; ++i) {
      got.push_back(dot(std::span(a).subspan(i / kSide * k, k), &codes[i % kSide * k],
                        &scales[i % kSide * (scales.size() / kSide)]));
    }
    return first_wrong(problem.expected(), AICF_F32, got) == got.size();
  }
};

/// The output is f32, whose rounding hides little.
Problem linear(AicfDtype dtype, size_t k, AicfDtype scales = AICF_F32) {
  const auto operand = [](AicfDtype of, size_t columns) {
    return " " + std::string(sdk::dtype_name(of)) + ":8x" + std::to_string(columns);
  };
  return Problem("gemm_quantized" + operand(dtype, k) + operand(AICF_U4, k) +
                 operand(scales, sdk::ceil_div(k, kGroup)) + " out_dtype=f32");
}

TEST_CASE("gemm_quantized admits weights and scales that are rounded to a 16-bit a's dtype") {
  for (const AicfDtype dtype : {AICF_F16, AICF_BF16}) {
    for (const size_t k : {1, 2, 40, 300, 2000}) {
      Problem problem = linear(dtype, k);
      const auto check = [&](const std::string& data) {
        INFO(problem.line(), " with ", data);
        CHECK(Dequantizer{}.passes(problem));
        CHECK(Dequantizer{.weight = dtype}.passes(problem));
        CHECK(Dequantizer{.scale = dtype, .weight = dtype}.passes(problem));
        CHECK(Dequantizer{.scales_sums = true}.passes(problem));
        CHECK(Dequantizer{.scale = dtype, .scales_sums = true}.passes(problem));
      };
      check("noise");
      problem.set("a", {0.7}).set("weight", {13}).set("scales", {0.0123});
      check("equal terms");
    }
  }
}

TEST_CASE("gemm_quantized fails a 16-bit accumulator, a wrong last scale and coarse weights") {
  for (const AicfDtype dtype : {AICF_F16, AICF_BF16}) {
    INFO(sdk::dtype_name(dtype));
    CHECK_FALSE(Dequantizer{.accumulator = dtype}.passes(linear(dtype, 4096, dtype)));
    for (const size_t k : {129, 256, 4100}) {
      CHECK_FALSE(Dequantizer{.repeats_scale = true}.passes(linear(dtype, k)));
    }
    CHECK_FALSE(Dequantizer{.weight = dtype}.passes(linear(AICF_F32, 300)));
  }
  CHECK_FALSE(Dequantizer{.weight = AICF_BF16}.passes(linear(AICF_F16, 300)));
}

TEST_CASE("gemm_grouped's cost leaves out empty experts and the rows past the last end") {
  const auto cost = [](int rows, const std::string& ends) {
    return Problem("gemm_grouped f16:" + std::to_string(rows) + "x32 u4:4x6x32 i32:4" + ends +
                   " scales=f16:4x6x1")
        .cost();
  };
  constexpr double kRowFlops = 2 * 6 * 32;
  constexpr double kExpertBytes = 6 * 16 + 6 * 2;
  CHECK(cost(10, "") == std::pair(10 * kRowFlops, 4 * kExpertBytes + 10 * 64 + 10 * 12));
  CHECK(cost(2, "") == std::pair(2 * kRowFlops, 2 * kExpertBytes + 2 * 64 + 2 * 12));
  CHECK(cost(10, "~0,3,3,7") == std::pair(7 * kRowFlops, 2 * kExpertBytes + 7 * 64 + 10 * 12));
}

// From the PTX ISA, "Matrix Fragments for mma.m16n8k16 with floating point type": a lane holds
// elements a0 to a7 of A, two to a register.
TEST_CASE("a word of U4Tiles is a lane's A fragment of mma.m16n8k16") {
  const sdk::U4Tiles tiles(16, 64);
  for (int64_t lane = 0; lane < 32; ++lane) {
    for (int64_t word = 0; word < 4; ++word) {
      for (int64_t i = 0; i < 8; ++i) {
        const int64_t row = lane / 4 + (i < 2 || (i >= 4 && i < 6) ? 0 : 8);
        const int64_t column = lane % 4 * 2 + i % 2 + (i < 4 ? 0 : 8);
        const int64_t nibble = i / 2 + i % 2 * 4;
        REQUIRE(tiles.offset(0, row, word * 16 + column) == lane * 32 + word * 8 + nibble);
      }
    }
  }
}

TEST_CASE("U4Tiles lie in row-major order, padded with zeros, and unpack to what was packed") {
  const sdk::U4Tiles tiles(17, 130);
  CHECK(tiles.bytes() == 6 * 512);
  CHECK(tiles.offset(0, 0, 64) == 1024);
  CHECK(tiles.offset(1, 16, 128) == 11 * 1024);
  CHECK(sdk::U4Tiles(1 << 20, 1 << 14).offset(3, 0, 0) == int64_t{3} << 34);

  Problem problem("gemm_grouped f16:1x130 u4:2x17x130%1 i32:2 scales=f16:2x17x2");
  const Values weight = problem.get("weight");
  const Problem::Operand packed = problem.packed(AICF_GEMM_GROUPED_WEIGHT);
  REQUIRE(packed.storage.bytes == 2 * tiles.bytes());
  double total = 0;
  for (int64_t i = 0; i < 4 * tiles.bytes(); ++i)
    total += base::load_nibble(packed.memory.get(), i);
  CHECK(total == std::accumulate(weight.begin(), weight.end(), 0.0));
  CHECK(base::load_nibble(packed.memory.get(), tiles.offset(1, 16, 129)) == weight.back());

  const AicfFormatDesc& format = *builtin_op("gemm_grouped").formats[0];
  const TensorDesc strided = problem.set("weight", {0}).operand("weight").desc();
  format.unpack(format.user_data, &strided, packed.memory.get());
  CHECK(problem.get("weight") == weight);
}

}  // namespace
}  // namespace aicf::test
