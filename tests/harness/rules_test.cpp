// The parts of the checker that need no plugin.
#include "harness/check/arrangement.hpp"
#include "harness/check/axes.hpp"
#include "harness/check/edits.hpp"
#include "harness/check/error_map.hpp"
#include "support.hpp"

namespace aicf::test {
namespace {

using namespace harness;

std::string resized(const char* tensor, const std::vector<int64_t>& shape) {
  return to_string(reshaped(formats::parse_tensor(tensor), shape));
}

TEST_CASE("a tensor keeps its order, gaps, directions and offset at other lengths") {
  CHECK(resized("f32:4x6.T", {10, 7}) == "f32:7x10.T");
  CHECK(resized("f32:4x6@9,1+2", {5, 20}) == "f32:5x20@23,1+2");
  CHECK(resized("f32:4x6@0,-1", {3, 8}) == "f32:3x8@0,-1");
  CHECK(resized("f32:4x6", {2, 4, 6}) == "f32:2x4x6");
  CHECK(to_string(with_aligned_rows(formats::parse_tensor("bf16:3x46"))) == "bf16:3x46@48,1");
}

TEST_CASE("the axes of a square GEMM are told apart, though their lengths are equal") {
  const core::Problem square = problem_of("gemm", "f32:8x8 f32:8x8.T bias=f32:8");
  std::vector<std::string> longer;
  for (const Axis& axis : axes_of(square)) {
    longer.push_back(text_of(settle(axis.with_length(square.bound(), 9), square).value()));
  }
  CHECK(longer == std::vector<std::string>{"f32:9x8 f32:8x8.T bias=f32:8",
                                           "f32:8x9 f32:8x9.T bias=f32:8",
                                           "f32:8x8 f32:9x8.T bias=f32:9"});
}

TEST_CASE("other run-time values keep the problem's key") {
  const core::Problem problem = problem_of("gemm", "f32:2x3 f32:3x4 c=f32:2x4 alpha=2");
  const core::Problem other = with_other_runtime_values(problem);
  CHECK(text_of(other) == "f32:2x3 f32:3x4 c=f32:2x4 alpha=1.5");
  CHECK(other.key() == problem.key());
}

TEST_CASE("the map shows wrong, right and uncompared cells") {
  const std::vector<int64_t> shape{2, 3};
  const std::vector<int64_t> compared{0, 1, 2, 3, 5};
  const std::vector<int64_t> wrong{2, 5};
  const std::vector<std::string> map = error_map("out", shape, compared, wrong);
  REQUIRE(map.size() == 3);
  CHECK(map[1] == "..X");
  CHECK(map[2] == ".?X");
  CHECK(error_map("out", std::vector<int64_t>{5000, 100003}, {}, {}).size() <= 13);
}

TEST_CASE("a variant that ran no case has not passed") {
  CHECK(VariantReport{.cases = 0}.verdict() == Verdict::not_checked);
  CHECK(VariantReport{.cases = 9, .unchecked_reason = "it stopped"}.verdict() ==
        Verdict::not_checked);
  CHECK(VariantReport{.cases = 9}.verdict() == Verdict::passed);
}

}  // namespace
}  // namespace aicf::test
