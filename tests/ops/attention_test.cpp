// attention's error bound against models of right and of wrong kernels, and its cost.
#include <doctest/doctest.h>

#include <cmath>
#include <numbers>

#include "ops/problem.hpp"

namespace aicf::test {
namespace {

constexpr size_t kHeadSize = 32;

/// A flash kernel for 16-bit inputs. The defaults are those of a right one.
struct Flash {
  size_t splits = 1;
  AicfDtype accumulator = AICF_F32;
  size_t dropped_keys = 0;
  bool totals_rounded_weights = false;

  struct Partial {
    float max = -INFINITY;
    float total = 0;
    std::array<float, kHeadSize> sums{};

    void raise(float to, float scale) {
      if (to <= max) return;
      const float kept = std::exp2((max - to) * scale);
      max = to;
      total *= kept;
      for (float& sum : sums) sum *= kept;
    }
  };

  static float folded_scale() { return std::numbers::log2e_v<float> / std::sqrt(float{kHeadSize}); }

  [[nodiscard]] Partial walk(std::span<const float> scores, const double* v,
                             AicfDtype dtype) const {
    constexpr size_t kStep = 16;
    const float scale = folded_scale();
    Partial state;
    for (size_t first = 0; first < scores.size(); first += kStep) {
      const auto step = scores.subspan(first, std::min(kStep, scores.size() - first));
      state.raise(std::ranges::max(step), scale);
      for (const float score : step) {
        const float weight = std::exp2(std::fma(score, scale, -state.max * scale));
        const auto rounded = static_cast<float>(rounded_to(dtype, weight));
        state.total += totals_rounded_weights ? rounded : weight;
        for (float& sum : state.sums) sum += rounded * static_cast<float>(*v++);
      }
      for (float& sum : state.sums) sum = static_cast<float>(rounded_to(accumulator, sum));
    }
    return state;
  }

  [[nodiscard]] Partial attend(const double* q, const Values& k, const Values& v,
                               AicfDtype dtype) const {
    std::vector<float> scores(k.size() / kHeadSize - dropped_keys);
    for (size_t i = 0; i < scores.size() * kHeadSize; ++i) {
      scores[i / kHeadSize] += static_cast<float>(q[i % kHeadSize] * k[i]);
    }
    Partial merged;
    const size_t length = (scores.size() + splits - 1) / splits;
    for (size_t first = 0; first < scores.size(); first += length) {
      Partial part = walk(std::span(scores).subspan(first, std::min(length, scores.size() - first)),
                          &v[first * kHeadSize], dtype);
      merged.raise(part.max, folded_scale());
      part.raise(merged.max, folded_scale());
      merged.total += part.total;
      for (size_t i = 0; i < kHeadSize; ++i) merged.sums[i] += part.sums[i];
    }
    return merged;
  }

  /// With `repeats`, the problem's page table names its one page so many times.
  [[nodiscard]] bool passes(const Problem& problem, int repeats = 1) const {
    const AicfDtype dtype = problem.operand("q").spec.dtype;
    const Values q = problem.get("q");
    Values k;
    Values v;
    for (int page = 0; page < repeats; ++page) {
      std::ranges::copy(problem.get("k"), std::back_inserter(k));
      std::ranges::copy(problem.get("v"), std::back_inserter(v));
    }
    Values got;
    for (size_t first = 0; first < q.size(); first += kHeadSize) {
      const Partial row = attend(&q[first], k, v, dtype);
      for (const float sum : row.sums) got.push_back(rounded_to(dtype, sum * (1 / row.total)));
    }
    return first_wrong(problem.expected(), dtype, got) == got.size();
  }
};

Problem one_head(AicfDtype dtype, int keys) {
  const std::string prefix = " " + std::string(sdk::dtype_name(dtype)) + ":1x1x";
  const std::string cache = prefix + std::to_string(keys) + "x32";
  return Problem("attention" + prefix + "4x32" + cache + cache);
}

Problem& change(Problem& problem, const char* name, const std::function<double(double)>& function) {
  const Values values = problem.get(name);
  return problem.fill(name, [&](int64_t i) { return function(values[i]); });
}

TEST_CASE("attention admits 16-bit probabilities, exp2, online rescaling and split keys") {
  for (const AicfDtype dtype : {AICF_F16, AICF_BF16}) {
    for (const int keys : {1, 2, 17, 130, 1500}) {
      Problem problem = one_head(dtype, keys);
      const auto check = [&](const std::string& data) {
        INFO(problem.line(), " with ", data);
        CHECK(Flash{}.passes(problem));
        CHECK(Flash{.splits = 7, .totals_rounded_weights = true}.passes(problem));
      };
      check("noise");
      change(problem, "v", [](double x) { return std::abs(x); });
      check("values of one sign");
      change(problem, "q", [](double x) { return 12 * x; });
      check("sharp scores");
      problem.set("q", {0.5}).fill("k", [](int64_t i) { return i < 32 ? 0.625 : 0.25; });
      check("equal weights, which round alike");
      problem.fill("k", [](int64_t i) { return static_cast<double>(i) / 2048; });
      check("a maximum that keeps rising");
    }
  }
}

TEST_CASE("attention admits that a key which a page table repeats rounds alike each time") {
  const Problem problem("attention f16:1x1x64x32 f16:1x1x16x32 f16:1x1x16x32 page_table=i32:1x90");
  CHECK(Flash{}.passes(problem, 90));
  CHECK_FALSE(Flash{.accumulator = AICF_F16}.passes(problem, 90));
}

TEST_CASE("attention fails a 16-bit accumulator and a dropped last key") {
  for (const AicfDtype dtype : {AICF_F16, AICF_BF16}) {
    for (const int keys : {2, 17, 130, 1025}) {
      INFO(keys, " keys in ", sdk::dtype_name(dtype));
      CHECK_FALSE(Flash{.dropped_keys = 1}.passes(one_head(dtype, keys)));
    }
    INFO(sdk::dtype_name(dtype));
    CHECK_FALSE(Flash{.accumulator = dtype}.passes(one_head(dtype, 4096)));
  }
}

TEST_CASE("attention's flops count the pairs that causal and window leave") {
  const auto pairs = [](const std::string& queries, const std::string& more) {
    const Problem problem("attention f16:" + queries + "x8 f16:2x1x10x8 f16:2x1x10x4 " + more);
    return problem.cost().first / (2 * 3 * (8 + 4));
  };
  CHECK(pairs("2x3x10", "") == 2 * 100);
  CHECK(pairs("2x3x10", "causal=true") == 2 * 55);
  CHECK(pairs("2x3x2", "causal=true") == 2 * (9 + 10));
  CHECK(pairs("2x3x12", "causal=true") == 2 * 55);
  CHECK(pairs("2x3x10", "window=3") == 2 * (1 + 2 + 8 * 3));
  CHECK(pairs("2x3x2", "k_starts=i32:2~1,7 k_lengths=i32:2~5,6") == 2 * 4);
  CHECK(pairs("1x3x5", "q_offsets=i32:3~0,1,4 k_lengths=i32:2~7,3 causal=true") == 7 + 6);
}

TEST_CASE("attention's bytes count live keys only, however large the pool") {
  const auto keys = [](const std::string& more) {
    const Problem problem("attention f16:2x4x1x8 f16:50x2x4x8 f16:50x2x4x8 page_table=i32:2x5 " +
                          more);
    constexpr double kQueriesAndOutput = 2 * (2 * 4 * 8 * 2);
    return (problem.cost().second - kQueriesAndOutput) / (2 * (2 * 8 * 2));
  };
  CHECK(keys("") == 2 * 20);
  CHECK(keys("k_lengths=i32:2~3,9") == 12);
  CHECK(keys("k_lengths=i32:2~3,9 window=4") == 7);
}

}  // namespace
}  // namespace aicf::test
