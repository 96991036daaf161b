// The rules of selection, and what the registry makes of the manifest.
#include <aicf/sdk/op.hpp>

#include "rig.hpp"

namespace aicf::test {
namespace {

using core::Rule;

constexpr uint32_t kInvariant = AICF_VARIANT_DETERMINISTIC | AICF_VARIANT_BATCH_INVARIANT;

sdk::Support decline(const sdk::Call& /*call*/) { return sdk::unsupported("needs sm_90a"); }

struct Trio : Rig {
  Mock& low = add("mock/low", AICF_PRIORITY_FALLBACK);
  Mock& middle = add("mock/middle", AICF_PRIORITY_GENERIC);
  Mock& high = add("other/high", AICF_PRIORITY_TUNED);
};

TEST_CASE_FIXTURE(Trio, "the highest priority serves, and then the first id, in any load order") {
  add("other/equal", AICF_PRIORITY_TUNED);
  start();
  CHECK(run(kRelu) == "other/equal");
  CHECK(fate(kRelu, "other/high") == "outranked: gave the same priority, and its id sorts later");
  CHECK(fate(kRelu, "mock/low") == "outranked: gave a lower priority, 10000");
  std::ranges::reverse(options.plugins);
  start();
  CHECK(run(kRelu) == "other/equal");
}

TEST_CASE_FIXTURE(Trio, "each rule outranks those after it") {
  const std::string priority = "[variants.'mock/middle']\npriority = 5\n";
  const std::string pin = "[[pin]]\nvariant = 'other/high'\n";
  start();
  CHECK(rule(kRelu) == Rule::kPriority);
  tune("relu f32:80", {{"mock/middle", 1}});
  CHECK(rule(kRelu) == Rule::kNearestTuned);
  CHECK(run(kRelu) == "mock/middle");
  tune("relu f32:72", {{"other/high", 1}});
  start(priority);
  CHECK(rule(kRelu) == Rule::kManifestPriority);
  CHECK(fate(kRelu, "mock/middle") == "chosen: has priority 5 at manifest.toml:2");
  tune(kRelu, {{"mock/low", 1}});
  CHECK(rule(kRelu) == Rule::kTuned);
  CHECK(run(kRelu) == "mock/low");
  start(priority + pin);
  CHECK(fate(kRelu, "other/high") == "chosen: pinned at manifest.toml:3");
  CHECK(run(kRelu) == "other/high");
  CHECK(run(kRelu, "mock/middle") == "mock/middle");
  CHECK(run(kRelu) == "other/high");
}

TEST_CASE_FIXTURE(Trio, "a forced variant that does not fit is an error, never a fallback") {
  high.on_supported = decline;
  add("mock/gelu").info.op = "gelu";
  start("[variants.'mock/low']\nenabled = false");
  const Outcome unfit = try_run(kRelu, "other/high");
  CHECK(unfit.status == AICF_NOT_IMPLEMENTED);
  CHECK(unfit.message == "other/high cannot run relu(f32[64]) on cpu: needs sm_90a");
  CHECK(try_run(kRelu, "mock/low").message == Mentions{"disabled at manifest.toml:2"});
  CHECK(try_run(kRelu, "mock/gelu").message == Mentions{"computes gelu, not relu"});
  const Outcome misspelt = try_run(kRelu, "mock/midle");
  CHECK(misspelt.status == AICF_INVALID_ARGUMENT);
  CHECK(misspelt.message == Mentions{"did you mean 'mock/middle'"});
  CHECK(middle.launched == 0);
}

TEST_CASE_FIXTURE(Rig, "when nothing fits, the error gives each candidate's reason") {
  device = &core::Device::parse("sm_86");
  add("mock/wgmma_128x256").on_supported = decline;
  add("other/gemm");
  for (Mock& mock : mocks) mock.info.op = "gemm";
  start("\n[variants.'other/*']\nenabled = false");
  const core::Problem gemm = problem("gemm bf16:64x128 bf16:128x32");
  CHECK(context->explain(gemm).refusal(gemm) ==
        "no variant runs gemm(bf16[64,128], bf16[128,32]) on sm_86\n"
        "  mock/wgmma_128x256   needs sm_90a\n"
        "  other/gemm           disabled at manifest.toml:3");
  device = &core::Device::cpu();
  CHECK(try_run(kRelu).status == AICF_NOT_IMPLEMENTED);
  CHECK(try_run(kRelu).message == Mentions{"no plugin has a variant of relu for the CPU"});
}

TEST_CASE_FIXTURE(Rig, "a GPU that is not there can be explained, and nothing is prepared for it") {
  device = &core::Device::parse("sm_90");
  Mock& hopper = add("mock/hopper");
  hopper.on_supported = [](const sdk::Call& call) {
    return call.device().compute_capability == 90 && call.device().sm_count > 0
               ? AICF_PRIORITY_TUNED
               : decline(call);
  };
  start();
  CHECK(fate(kRelu, "mock/hopper") == Mentions{"chosen"});
  CHECK(hopper.prepared == 0);
  for (const char* bad : {"gpu", "cuda:", "cuda:x", "cuda:-1", "sm_", "sm_9", "sm_90b", "CPU"}) {
    CHECK_FALSE(refusal_of([&] { core::Device::parse(bad); }).empty());
  }
}

TEST_CASE_FIXTURE(Trio, "the first pin that matches and fits decides") {
  for (Mock& mock : mocks) mock.info.op = "gemm";
  add("mock/picky").info.op = "gemm";
  mocks.back().on_supported = decline;
  start(R"(pin = [{variant = "mock/picky"},
                  {op = "gemm", dtype = "bf16", dims = {m = [2, 16]}, variant = "mock/low"},
                  {dims = {m = [1, 16], k = [8, 8]}, variant = "mock/middle"}])");
  CHECK(run("gemm bf16:2x8 bf16:8x4") == "mock/low");
  CHECK(run("gemm bf16:16x8 bf16:8x4") == "mock/low");
  CHECK(run("gemm bf16:1x8 bf16:8x4") == "mock/middle");
  CHECK(run("gemm f16:16x8 f16:8x4") == "mock/middle");
  CHECK(run("gemm f16:16x9 f16:9x4") == "other/high");
  CHECK(run("gemm bf16:17x8 bf16:8x4") == "other/high");
}

TEST_CASE_FIXTURE(Trio,
                  "a misspelt name in the manifest is reported with its line and the nearest") {
  const auto last_message_for = [&](const char* manifest) {
    start(manifest);
    return messages().empty() ? "" : messages().back();
  };
  const std::string variant = last_message_for("\n[variants.'mock/midle']\nenabled = false");
  CHECK(variant == Mentions{"manifest.toml:2"});
  CHECK(variant == Mentions{"'mock/middle'"});
  CHECK(last_message_for("[plugins.othr]\nenabled = false") == Mentions{"'other'"});
  CHECK(last_message_for("[[pin]]\nop = 'rellu'\nvariant = 'mock/low'") ==
        "manifest.toml:1: the pin names the unknown op 'rellu'; did you mean 'relu'?");
  CHECK(last_message_for("[[pin]]\nop = 'gemm'\nvariant = 'mock/low'") ==
        Mentions{"mock/low computes relu"});
  CHECK(refusal_of([&] { start("[[pin]]\ndims = {element = [1, 2]}\nvariant = 'mock/low'"); }) ==
        "manifest.toml:1: relu has no size 'element'; did you mean 'elements'?");
}

TEST_CASE_FIXTURE(Trio, "a negative priority serves only when pinned, forced or alone") {
  const std::string demoted = "[variants.'other/high']\npriority = -1\n";
  start(demoted);
  tune(kRelu, {{"other/high", 1}});
  CHECK(run(kRelu) == "mock/middle");
  CHECK(fate(kRelu, "other/high") == "outranked: has priority -1 at manifest.toml:2");
  CHECK(run(kRelu, "other/high") == "other/high");
  start(demoted + "[[pin]]\nvariant = 'other/high'");
  CHECK(run(kRelu) == "other/high");
  start(demoted + "[variants.'mock/*']\nenabled = false");
  CHECK(run(kRelu) == "other/high");
}

TEST_CASE_FIXTURE(Trio, "a variant of low precision serves only when pinned or forced") {
  high.info.precision = AICF_PRECISION_F16;
  start("[variants.'other/high']\npriority = 9");
  tune(kRelu, {{"other/high", 1}});
  CHECK(run(kRelu) == "mock/middle");
  CHECK(fate(kRelu, "other/high") == Mentions{"excluded: computes in low precision"});
  CHECK(run(kRelu, "other/high") == "other/high");
  start("[[pin]]\nvariant = 'other/high'");
  CHECK(run(kRelu) == "other/high");
}

TEST_CASE_FIXTURE(Trio, "one that fails to prepare or exceeds the workspace limit is passed over") {
  high.on_prepare = [](const sdk::Call&) { throw std::runtime_error("no compiler"); };
  middle.workspace = 1025;
  options.workspace_limit = 1024;
  start();
  CHECK(run(kRelu) == "mock/low");
  CHECK(run("relu f32:65") == "mock/low");
  CHECK(messages() == std::vector<std::string>{"mock/low serves relu(f32[64]), since other/high "
                                               "failed to prepare: no compiler"});
  CHECK(fate(kRelu, "mock/middle") ==
        "over_limit: needs 1025 bytes of workspace, and the limit is 1024");
  CHECK(try_run(kRelu, "other/high").status == AICF_ERROR);
  CHECK(try_run(kRelu, "mock/middle").status == AICF_NOT_IMPLEMENTED);
}

TEST_CASE_FIXTURE(Rig, "a variant is not even asked about what it does not understand") {
  Mock& old = add("mock/old", AICF_PRIORITY_TUNED);
  old.info = {.name = "old", .op = "gemm", .understands = "c  activation=relu|silu"};
  add("mock/new").info = {.name = "new",
                          .op = "gemm",
                          .flags = AICF_VARIANT_IN_PLACE,
                          .understands = "c bias alpha activation=gelu format=3"};
  start();
  const std::string gemm = "gemm f32:4x8 f32:8x2 ";
  for (const char* more : {"bias=f32:2", "alpha=2", "activation=gelu", "c=f32:4x2 out=@c"}) {
    CHECK(run(gemm + more) == "mock/new");
  }
  CHECK(run("gemm f32:4x8 f32:8x2%3") == "mock/new");
  CHECK(old.asked == 0);
  CHECK(fate(gemm + "activation=gelu", "mock/old") ==
        "unsupported: does not understand activation=gelu");
  CHECK(fate(gemm + "c=f32:4x2 out=@c", "mock/old") == "unsupported: does not run in place");
  for (const char* more : {"", "alpha=1", "c=f32:4x2", "activation=relu", "activation=silu"}) {
    CHECK(run(gemm + more) == "mock/old");
  }
}

TEST_CASE_FIXTURE(Rig, "a cast is given integers and bools only if it understands them") {
  add("mock/old", AICF_PRIORITY_TUNED).info = {.name = "old", .op = "cast", .understands = "dtype"};
  add("mock/new").info = {.name = "new", .op = "cast", .understands = "dtype integers"};
  start();
  CHECK(fate("cast f32:4 dtype=f16", "mock/old").starts_with("chosen"));
  for (const char* problem : {"cast i32:4 dtype=f32", "cast f32:4 dtype=bool"}) {
    CHECK(fate(problem, "mock/old") == "unsupported: does not understand integers");
    CHECK(fate(problem, "mock/new").starts_with("chosen"));
  }
}

TEST_CASE_FIXTURE(Trio, "a variant for another version of the op is left out") {
  high.info.op_version = 2;
  start();
  CHECK(fate(kRelu, "other/high") == "unsupported: is for version 2 of the op, not 1");
}

TEST_CASE_FIXTURE(Trio,
                  "deterministic mode admits its variants alone, and heeds only shipped times") {
  low.info.flags = middle.info.flags = AICF_VARIANT_DETERMINISTIC;
  start();
  tune(kRelu, {{"other/high", 1}, {"mock/low", 2}, {"mock/middle", 3}});
  context->tuning().export_to(scratch.path("shipped"));

  start("deterministic = true");
  CHECK(run(kRelu) == "mock/middle");
  CHECK(rule("relu f32:65") == Rule::kPriority);
  CHECK(fate(kRelu, "other/high") == "excluded: is not bitwise deterministic");
  CHECK(try_run(kRelu, "other/high").status == AICF_NOT_IMPLEMENTED);

  options.determinism = AICF_DETERMINISM_BITWISE;
  start("tuning_caches = ['" + scratch.path("shipped") + "']");
  CHECK(run(kRelu) == "mock/low");
  CHECK(rule("relu f32:65") == Rule::kNearestTuned);
}

TEST_CASE_FIXTURE(Trio, "batch-invariant mode picks one variant for every batch size") {
  high.info.flags = AICF_VARIANT_DETERMINISTIC;
  low.info.flags = middle.info.flags = kInvariant;
  low.on_supported = [](const sdk::Call& call) {
    const bool skinny = !call.any_batch() && call.input(0).shape[0] < 16;
    return skinny ? AICF_PRIORITY_SPECIALISED : AICF_PRIORITY_FALLBACK;
  };
  middle.on_workspace = [](const sdk::Call& call) { return call.input(0).shape[0]; };
  options.workspace_limit = 1000;
  start();
  tune(kRelu, {{"mock/low", 1}});
  tune("relu f32:99", {{"mock/low", 1}, {"mock/middle", 0}});
  context->tuning().export_to(scratch.path("shipped"));

  start("deterministic = 'batch_invariant'\ntuning_caches = ['" + scratch.path("shipped") +
        "']\n[[pin]]\ndims = {elements = [100, 200]}\nvariant = 'mock/low'");
  for (const char* length : {"1", "64", "65", "150", "1000"}) {
    CHECK(run(std::string("relu f32:") + length) == "mock/middle");
  }
  CHECK(fate(kRelu, "other/high") == "excluded: is not batch-invariant");
  CHECK(try_run("relu f32:1001").message == Mentions{"needs 1001 bytes of workspace"});
  CHECK(try_run("relu f32:99").message == Mentions{"gave a wrong result"});
  CHECK(low.launched == 0);
}

struct Copy {
  void infer(const sdk::Call& call, sdk::Inference& result) const {
    result.set_output(call.input(0).dtype, sdk::shape_of(call.input(0)));
  }
};

std::shared_ptr<const AicfOpDesc> copy_op(std::vector<sdk::OperandInfo> inputs) {
  inputs.push_back({"out", AICF_ROLE_OUT});
  return sdk::make_op(Copy{}, {.name = "test.copy", .operands = std::move(inputs)});
}

TEST_CASE_FIXTURE(Trio, "two plugins may define one op alike, and one of them may have grown it") {
  low.info.op = high.info.op = "test.copy";
  low.info.understands = "mask";
  const sdk::OperandInfo mask{"mask", AICF_ROLE_IN, AICF_OPERAND_OPTIONAL};
  for (const char* newer : {"mock", "other"}) {
    ops = {{newer, copy_op({{"x"}, mask})}, {newer[0] == 'm' ? "other" : "mock", copy_op({{"x"}})}};
    start();
    CHECK(run("test.copy f32:4") == "other/high");
    CHECK(run("test.copy f32:4 mask=f32:4") == "mock/low");
  }
  CHECK(messages().empty());
}

TEST_CASE_FIXTURE(Trio, "two plugins that define one op differently are both named") {
  ops = {{"mock", copy_op({{"x"}})}, {"other", copy_op({{"x"}, {"y"}})}};
  start();
  const Outcome outcome = try_run("test.copy f32:4");
  CHECK(outcome.status == AICF_INVALID_ARGUMENT);
  for (const char* part : {"mock (", "other (", "define the op test.copy differently"}) {
    CHECK(outcome.message == Mentions{part});
  }
  CHECK(messages().size() == 1);
  CHECK(run(kRelu) == "other/high");
}

TEST_CASE_FIXTURE(Trio, "AICF_LOG=debug prints each choice, unless the environment is ignored") {
  const ScopedVariable level("AICF_LOG", "debug");
  start();
  run(kRelu);
  CHECK(messages().empty());
  options.ignore_environment = false;
  start();
  run(kRelu);
  run(kRelu);
  CHECK(messages() == std::vector<std::string>{
                          "relu(f32[64]) on cpu: other/high (gave the highest priority, 30000)"});
}

}  // namespace
}  // namespace aicf::test
