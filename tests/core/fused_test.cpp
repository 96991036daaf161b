// A fused op runs as the ops that it stands for, unless a variant of its own fits.
#include <doctest/doctest.h>

#include <aicf/aicf.hpp>
#include <aicf/sdk/op.hpp>
#include <cmath>

#include "core/rig.hpp"
#include "loader/locations.hpp"

namespace aicf::test {
namespace {

struct FusedOp {};

struct FusedAttr {
  uint32_t struct_size = sizeof(FusedAttr);
  double eps = 0;
};

struct Fused : Rig {
  Fused() {
    ops.emplace_back(
        "mock",
        sdk::make_op(
            FusedOp{},
            {.name = "mock.layer",
             .signature =
                 "x: T[m, k], weight: T[n, k], bias?: T[n], eps: float = 0 runtime -> out: T[m, n]",
             .decomposition =
                 "h = rms_norm(x, eps=eps); y = gemm(h, weight.T, bias=bias); out = relu(y)"}));
    options.plugin_files = {as_library(loader::bundled_plugin_folder() + "/cpu")};
  }

  std::array<float, 2> compute(double eps, bool with_bias) {
    std::array<float, 2> x{3, 4};
    std::array<float, 4> weight{1, 1, 1, -1};
    std::array<float, 2> bias{10, 20};
    std::array<float, 2> out{};
    const FusedAttr attr{.eps = eps};
    const Tensor x_tensor(x.data(), AICF_F32, {1, 2});
    const Tensor weight_tensor(weight.data(), AICF_F32, {2, 2});
    const Tensor bias_tensor(bias.data(), AICF_F32, {2});
    const Operands inputs = with_bias ? Operands{x_tensor, weight_tensor, bias_tensor}
                                      : Operands{x_tensor, weight_tensor};
    const Outcome outcome =
        try_run("mock.layer", inputs, {Tensor(out.data(), AICF_F32, {1, 2})}, {&attr});
    CHECK(outcome.message == "");
    return out;
  }
};

constexpr const char* kLayer = "mock.layer f32:1x2 f32:2x2";

TEST_CASE_FIXTURE(Fused,
                  "a fused op without a variant runs as its steps, with each call's attributes") {
  start();
  CHECK(context->explain(problem(kLayer)).chosen()->id == "decomposed/mock.layer.cpu");
  for (const double eps : {0.0, 1e-5, 3.5, 36.5}) {
    const double scale = 1 / std::sqrt(12.5 + eps);
    CHECK(compute(eps, false)[0] == doctest::Approx(7 * scale));
    CHECK(compute(eps, false)[1] == 0);
    CHECK(compute(eps, true)[1] == doctest::Approx(20 - scale));
  }
}

TEST_CASE_FIXTURE(Fused,
                  "its own variant outranks the steps, and each step is chosen as any call is") {
  add("mock/fused").info.op = "mock.layer";
  const Mock& relu = add("mock/relu", AICF_PRIORITY_SPECIALISED);
  start();
  CHECK(context->explain(problem(kLayer)).chosen()->id == "mock/fused");
  compute(0, true);
  CHECK(relu.launched == 1);

  start("[variants.\"*/relu\"]\nenabled = false\n[variants.\"mock/fused\"]\nenabled = false\n");
  CHECK(try_run(kLayer).message == Mentions{"no variant runs relu(f32[1,2])"});
}

TEST_CASE_FIXTURE(Fused, "a step learns which of its inputs the caller has called constant") {
  Mock& gemm = add("mock/gemm", AICF_PRIORITY_SPECIALISED);
  gemm.info.op = "gemm";
  uint64_t constant = 0;
  gemm.on_launch = [&](const sdk::Call& call) { constant = call.raw().constant_inputs; };
  start();
  std::array<float, 8> data{};
  const Tensor x(data.data(), AICF_F32, {1, 2});
  const Tensor weight(&data[2], AICF_F32, {2, 2});
  const Tensor out(&data[6], AICF_F32, {1, 2});
  CHECK(try_run("mock.layer", {x, weight}, {out}, {.constant_inputs = 0b11}).message == "");
  CHECK(constant == 0b10);  // its first factor is an intermediate
}

TEST_CASE_FIXTURE(Rig, "a tactic serves only where it has won, or is forced") {
  Mock& mock = add("mock/a");
  mock.info.tactics = 3;
  mock.on_supported = [](const sdk::Call& call) {
    return call.tactic() == 2 ? sdk::unsupported("it has two")
                              : AICF_PRIORITY_GENERIC + call.tactic();
  };
  std::vector<uint32_t> seen;
  mock.on_prepare = mock.on_launch = [&](const sdk::Call& call) { seen.push_back(call.tactic()); };
  start();
  CHECK(run(kRelu) == "mock/a");
  CHECK(fate(kRelu, "mock/a#2") == Mentions{"it has two"});
  start("[variants.\"mock/a#1\"]\npriority = 1\n");
  CHECK(run(kRelu) == "mock/a");
  tune(kRelu, {{"mock/a#1", 1}, {"mock/a", 2}});
  start();
  seen.clear();
  CHECK(run(kRelu) == "mock/a#1");
  CHECK(seen == std::vector<uint32_t>{1, 1});
  CHECK(run("relu f16:8", "mock/a#1") == "mock/a#1");
  start("[variants.\"mock/a\"]\nenabled = false\n");
  CHECK(try_run(kRelu).status == AICF_NOT_IMPLEMENTED);
}

TEST_CASE_FIXTURE(Rig, "a tactic's win carries over within its bucket, and no further") {
  add("mock/a").info.tactics = 2;
  add("mock/b");
  start();
  tune("relu f32:1000", {{"mock/a#1", 1}, {"mock/b", 2}, {"mock/a", 3}});
  start();
  CHECK(run("relu f32:1001") == "mock/a#1");
  CHECK(run("relu f32:2000") == "mock/b");
  CHECK(rule("relu f32:2000") == core::Rule::kNearestTuned);
}

TEST_CASE_FIXTURE(Rig, "a tactic is explained only where its variant does not speak for it") {
  Mock& mock = add("mock/a");
  mock.info.tactics = 2;
  mock.on_supported = [](const sdk::Call& call) {
    return call.input(0).dtype == AICF_F32 ? AICF_PRIORITY_GENERIC : sdk::unsupported("needs f32");
  };
  start();
  CHECK(context->explain(problem(kRelu)).candidates.size() == 1);
  CHECK(context->explain(problem("relu f16:8")).candidates.size() == 1);
  CHECK(try_run("relu f16:8", "mock/a#1").message == Mentions{"mock/a#1 cannot run"});
  tune(kRelu, {{"mock/a", 1}, {"mock/a#1", 2}});
  start();
  CHECK(fate(kRelu, "mock/a#1") == Mentions{"2.00x slower"});
}

}  // namespace
}  // namespace aicf::test
