#include <aicf/sdk/tensor.hpp>
#include <cmath>
#include <set>

#include "harness/data/elements.hpp"
#include "harness/data/sampling.hpp"
#include "support.hpp"

namespace aicf::test {
namespace {

using namespace harness;

constexpr double kInfinity = std::numeric_limits<double>::infinity();
constexpr double kNan = std::numeric_limits<double>::quiet_NaN();

struct Operands {
  Operands(const std::string& op, std::string_view sample, const TestData::Options& options = {})
      : problem(problem_of(op, sample)),
        frame(problem),
        data(problem.op(), frame.call(), problem.flops(), options) {}

  [[nodiscard]] const TensorDesc& input(size_t slot) const {
    return *data.operands().inputs()[slot];
  }

  core::Problem problem;
  core::CallFrame frame;
  TestData data;
};

TEST_CASE("NaN matches only NaN, and an infinity only itself") {
  CHECK(matches(AICF_F32, kNan, kNan, 0));
  CHECK(!matches(AICF_F32, kNan, 1, 1e30));
  CHECK(!matches(AICF_F32, 1, kNan, 1e30));
  CHECK(matches(AICF_F32, -kInfinity, -kInfinity, 0));
  CHECK(!matches(AICF_F32, kInfinity, -kInfinity, 1));
  CHECK(!matches(AICF_F32, 3e38, kInfinity, 1));
  CHECK(!matches(AICF_F32, kNan, kInfinity, 1));
}

TEST_CASE("a result may be what any value within the bound rounds to, and nothing further") {
  constexpr double kStep = 0x1p-7;  // of bf16 above 1
  CHECK(matches(AICF_BF16, 1 + kStep, 1 + 0.75 * kStep, 0));
  CHECK(!matches(AICF_BF16, 1, 1 + 0.75 * kStep, 0));  // truncation
  CHECK(matches(AICF_BF16, 1, 1 + 0.75 * kStep, 0.3 * kStep));
  CHECK(!matches(AICF_BF16, 0, 1e-20, 1e-27));
  CHECK(!matches(AICF_I32, 6, 7, 0));
}

TEST_CASE("a result too large for its dtype must overflow as the dtype does") {
  CHECK(matches(AICF_F16, kInfinity, 70000, 1));
  CHECK(!matches(AICF_F16, 65504, 70000, 1));
  CHECK(matches(AICF_F8E4M3, kNan, 500, 0));
  CHECK(!matches(AICF_F8E4M3, 448, 500, 0));
  CHECK(!matches(AICF_F8E4M3, kNan, 400, 0));
}

TEST_CASE("samples take in the corners and every tile of a large result") {
  const std::vector<int64_t> shape{4096, 4096};
  const std::vector<int64_t> positions = sample_positions(shape, 8192, 1);
  CHECK(std::ranges::is_sorted(positions));
  CHECK(positions.size() <= 8192);
  CHECK(positions.front() == 0);
  CHECK(positions.back() == 4096 * 4096 - 1);
  std::set<std::pair<int64_t, int64_t>> tiles;
  for (const int64_t position : positions)
    tiles.emplace(position / 4096 / 128, position % 4096 / 128);
  CHECK(tiles.size() == 32 * 32);
  CHECK(sample_positions(std::vector<int64_t>{3, 5}, 8192, 1).size() == 15);
}

TEST_CASE("inputs are signed, never zero, and a function of the seed") {
  const Operands first("add", "bf16:300000 bf16:300000", {.seed = 5});
  const Operands same("add", "bf16:300000 bf16:300000", {.seed = 5});
  const Operands other("add", "bf16:300000 bf16:300000", {.seed = 6});
  CHECK(same_elements(first.input(0), same.input(0)));
  CHECK(!same_elements(first.input(0), other.input(0)));
  CHECK(!same_elements(first.input(0), first.input(1)));
  int negative = 0;
  int out_of_range = 0;
  for (int64_t index = 0; index < 300000; index += 7) {
    const double value = sdk::load(first.input(0), index);
    negative += value < 0 ? 1 : 0;
    out_of_range += std::abs(value) >= 1.0 / 16 && std::abs(value) <= 2 ? 0 : 1;
  }
  CHECK(out_of_range == 0);
  CHECK(std::abs(negative - 300000 / 14) < 1000);
}

TEST_CASE("operands have the problem's alignment, strides and aliasing") {
  const Operands operands("add", "f32:4x6@-8,1+1 f32:4x6@0,1+4 out=@a");
  CHECK(reinterpret_cast<uintptr_t>(operands.input(0).data) % 8 == 4);
  CHECK(reinterpret_cast<uintptr_t>(operands.input(1).data) % 32 == 16);
  CHECK(operands.input(0).stride[0] == -8);
  CHECK(operands.data.operands().outputs()[0]->data == operands.input(0).data);
  CHECK(std::isfinite(sdk::load(operands.input(0), 23)));
}

TEST_CASE("reset brings back an input that a launch in place overwrote") {
  Operands operands("relu", "f32:8 out=@x");
  const double before = sdk::load(operands.input(0), 3);
  sdk::store(operands.input(0), 3, 100);
  operands.data.reset(0, nullptr);
  CHECK(sdk::load(operands.input(0), 3) == before);
}

TEST_CASE("given values replace the noise, in the problem's layout") {
  std::array<float, 6> values{1, 2, 3, 4, 5, 6};
  const formats::TensorSpec spec = formats::parse_tensor("f32:2x3");
  const TensorDesc given = formats::describe(spec, values.data(), {AICF_DEVICE_CPU, 0});
  const std::array inputs{&given};
  const Operands operands("relu", "f32:3x2.T", {.given = inputs});
  CHECK(static_cast<const float*>(operands.input(0).data)[1] == 4);
}

TEST_CASE("one unwritten element of a large result is found, and so are wrong values") {
  check_verification(core::Device::cpu());
}

}  // namespace
}  // namespace aicf::test
