// The public C and C++ APIs.
#include "rig.hpp"

extern "C" const char* relu_from_c(float* values, int64_t count, const char* cache_dir);

namespace aicf::test {
namespace {

/// A public context over the rig's mocks.
struct Api : Rig {
  Context make() {
    return Context({.manifest = scratch.write("manifest.toml", "bundled = false\n" + manifest),
                    .cache_dir = options.cache_folder,
                    .plugins = options.plugins,
                    .ignore_environment = true});
  }
  [[nodiscard]] Tensor at(int offset) const { return {memory + offset, AICF_F32, {4, 4}}; }

  std::string manifest;
  Mock& relu = add("mock/relu");
  alignas(256) float memory[512] = {};
  Tensor x = at(0);
  Tensor y = at(64);
};

TEST_CASE_FIXTURE(Api,
                  "a GEMM on the caller's memory takes a few lines, with the bundled plugins") {
  const float a[] = {1, 2, 3, 4, 5, 6};
  const float w[] = {1, 0, -1, 2, 1, 0};
  const float bias[] = {10, 20};
  std::array<float, 4> out{};
  Context({.cache_dir = options.cache_folder})
      .run("gemm",
           {Tensor(a, AICF_F32, {2, 3}), Tensor(w, AICF_F32, {2, 3}).transposed(), nullptr,
            Tensor(bias, AICF_F32, {2})},
           {Tensor(out.data(), AICF_F32, {2, 2})});
  CHECK(out == std::array<float, 4>{8, 24, 8, 33});
}

TEST_CASE_FIXTURE(Api, "a C program can make a call") {
  std::array<float, 3> values{-1, 2, -3};
  CHECK(std::string(relu_from_c(values.data(), 3, options.cache_folder.c_str())) == "");
  CHECK(values == std::array<float, 3>{0, 2, 0});
}

TEST_CASE_FIXTURE(Api, "the registry lists variants, and explain puts the chosen one first") {
  add("mock/off");
  add("other/best", AICF_PRIORITY_TUNED);
  manifest = "[variants.'mock/off']\nenabled = false";
  const Context api = make();
  const KernelRegistry registry = api.registry();
  CHECK(registry.size() == 3);
  CHECK(registry.begin()->id == "mock/off");
  CHECK_FALSE(registry.find("mock/off")->enabled);
  CHECK(registry.find("mock/relu")->op == "relu");
  CHECK(registry.find("mock/none") == nullptr);

  const std::vector<VariantInfo> candidates = api.explain("relu", {x}, {y});
  REQUIRE(candidates.size() == 3);
  CHECK(candidates[0].id == "other/best");
  CHECK(candidates[0].chosen);
  CHECK_FALSE(candidates[1].chosen);
  CHECK(candidates[2].reason == Mentions{"manifest.toml:3"});
}

TEST_CASE_FIXTURE(Api, "outputs are inferred without data, and from unknown lengths") {
  const Context api = make();
  const Tensor a(nullptr, AICF_BF16, {3, AICF_UNKNOWN_LENGTH, 8});
  const Tensor b(nullptr, AICF_BF16, {8, 5});
  AicfGemmAttr attr = AICF_GEMM_ATTR_INIT;
  attr.out_dtype = AICF_F32;
  const std::vector<InferredOutput> outputs = api.infer("gemm", {a, b}, &attr);
  REQUIRE(outputs.size() == 1);
  CHECK(outputs[0].dtype == AICF_F32);
  CHECK(outputs[0].shape == std::vector<int64_t>{3, AICF_UNKNOWN_LENGTH, 5});
  CHECK(outcome_of([&] { auto none = api.infer("gemm", {b, b}); }).status == AICF_INVALID_ARGUMENT);
}

TEST_CASE_FIXTURE(Api,
                  "an explicit plan runs on the caller's workspace, and outlives its context") {
  relu.workspace = 100;
  void* workspace = memory + 256;
  relu.on_launch = [&](const sdk::Call& call) {
    CHECK(call.workspace() == workspace);
    CHECK(call.output().data == memory + 64);
  };
  const Tensor anywhere(nullptr, AICF_F32, {4, 4});
  {
    const Plan plan = make().plan("relu", {anywhere}, {anywhere});
    CHECK(std::string(plan.variant()) == "mock/relu");
    CHECK(plan.workspace_size() == 100);
    plan.launch({x}, {y}, {}, workspace, 100);
    const auto refusal = [&](void* given, uint64_t size) {
      return outcome_of([&] { plan.launch({x}, {y}, {}, given, size); }).message;
    };
    CHECK(refusal(workspace, 99) ==
          "relu: the plan needs 100 bytes of workspace, and was given 99");
    CHECK(refusal(nullptr, 100) == Mentions{"was given 0"});
    CHECK(refusal(memory + 257, 100) == Mentions{"not aligned"});
    CHECK(relu.launched == 1);
    CHECK(live_instances == 1);
  }
  CHECK(relu.released == 1);
  CHECK(live_instances == 0);
}

TEST_CASE_FIXTURE(Api, "an explicit plan refuses a call that does not fit its problem") {
  const Plan plan = make().plan("relu", {at(4)}, {y});
  const auto status = [&](const Tensor& input, const Tensor& output) {
    return outcome_of([&] { plan.launch({input}, {output}); }).status;
  };
  CHECK(status(at(4), y) == AICF_OK);
  CHECK(status(x, at(128)) == AICF_OK);  // better aligned
  CHECK(status(at(2), y) == AICF_INVALID_ARGUMENT);
  CHECK(status(x, at(68)) == AICF_INVALID_ARGUMENT);
  CHECK(status(y, y) == AICF_INVALID_ARGUMENT);
  CHECK(status(at(68), y) == AICF_INVALID_ARGUMENT);  // it overlaps
  CHECK(status(Tensor(nullptr, AICF_F32, {4, 4}), y) == AICF_INVALID_ARGUMENT);
  CHECK(outcome_of([&] { plan.launch({x.transposed()}, {y}); }).message ==
        "the call does not fit the plan\n"
        "  plan   relu f32:4x4+4 on cpu\n"
        "  call   relu f32:4x4.T on cpu");
  CHECK(relu.launched == 2);
}

TEST_CASE_FIXTURE(Api, "a plan made with a run-time attribute takes any value, and no other does") {
  Mock& gemm = add("mock/gemm");
  gemm.info = {.name = "gemm", .op = "gemm", .understands = "alpha"};
  AicfGemmAttr attr = AICF_GEMM_ATTR_INIT;
  gemm.on_launch = [&](const sdk::Call& call) {
    CHECK(call.attr<AicfGemmAttr>().alpha == attr.alpha);
  };
  const Context api = make();
  const Plan plain = api.plan("gemm", {x, x}, {y});
  attr.alpha = 2;
  const Plan scaled = api.plan("gemm", {x, x}, {y}, {&attr});
  CHECK_THROWS_AS(plain.launch({x, x}, {y}, {&attr}), Error);
  for (const double alpha : {3.0, 1.0}) {
    attr.alpha = alpha;
    scaled.launch({x, x}, {y}, {&attr});
  }
  CHECK(gemm.launched == 2);
}

TEST_CASE_FIXTURE(Api, "a plan for empty outputs has no variant, and launches nothing") {
  const Tensor empty(nullptr, AICF_F32, {0});
  const Plan plan = make().plan("relu", {empty}, {empty});
  plan.launch({empty}, {empty});
  plan.launch({Tensor(memory + 1, AICF_F32, {0})}, {empty});
  CHECK(std::string(plan.variant()).empty());
  CHECK(relu.launched == 0);
}

TEST_CASE_FIXTURE(Api, "null pointers and wrong struct sizes are refused") {
  const Context api = make();
  const auto refused = [](Status status) {
    return std::string(status == AICF_INVALID_ARGUMENT ? aicf_last_error() : "");
  };
  AicfRequest request{};
  CHECK(refused(aicf_run(api.handle(), nullptr)) == "the request is null");
  CHECK(refused(aicf_run(api.handle(), &request)) == Mentions{"struct_size"});
  request.struct_size = AICF_REQUEST_SIZE;
  CHECK(refused(aicf_run(api.handle(), &request)) == "the request's op is null");
  request.op = "relu";
  request.num_inputs = 1;
  CHECK(refused(aicf_run(api.handle(), &request)) == "relu: the array of inputs is null");
  CHECK(refused(aicf_run(nullptr, &request)) == "the context is null");
  CHECK(refused(aicf_plan_launch(nullptr, &request, nullptr, 0)) == "the plan is null");
  CHECK(refused(aicf_list(api.handle(), nullptr, nullptr)) == "the visitor is null");
  CHECK(refused(aicf_context_create(nullptr, nullptr)) == Mentions{"is null"});
  aicf_context_destroy(nullptr);
  aicf_plan_release(nullptr);
}

TEST_CASE_FIXTURE(Api,
                  "options from an earlier or a later version work, unless they set the unknown") {
  const std::string path = scratch.write("manifest.toml", "bundled = false");
  struct {
    AicfContextOptions known{};
    uint64_t later = 0;
  } given;
  const auto create = [&](uint32_t size) {
    given.known.struct_size = size;
    AicfContext* made = nullptr;
    const Status status = aicf_context_create(&given.known, &made);
    CHECK((made != nullptr) == (status == AICF_OK));
    aicf_context_destroy(made);
    return status;
  };
  std::memset(&given.known, 0, sizeof given.known);
  given.known.manifest = path.c_str();
  CHECK(create(sizeof given) == AICF_OK);
  given.later = 1;
  CHECK(create(sizeof given) == AICF_INVALID_ARGUMENT);
  given.known.determinism = 9;
  CHECK(create(AICF_CONTEXT_OPTIONS_SIZE) == AICF_INVALID_ARGUMENT);
  CHECK(create(AICF_SIZE_THROUGH(AicfContextOptions, cache_dir)) == AICF_OK);
}

TEST_CASE_FIXTURE(Api, "the environment names the manifest and the cache, unless it is ignored") {
  const ScopedVariable named("AICF_MANIFEST", scratch.write("none.toml", "bundled = false"));
  const ScopedVariable cache("AICF_CACHE_DIR", scratch.path("elsewhere"));
  CHECK(core::Context().cache_folder() == scratch.path("elsewhere"));
  CHECK(Context().registry().size() == 0);
  CHECK(Context({.cache_dir = options.cache_folder, .ignore_environment = true})
            .registry()
            .find("cpu/relu") != nullptr);
  CHECK(outcome_of([&] { Context({.plugin_files = {scratch.path("absent.so")}}); }).message ==
        Mentions{"absent.so"});
}

TEST_CASE_FIXTURE(Api, "without a GPU, a GPU call fails with the reason") {
  if (core::Device::gpu_count() > 0) return;
  const Tensor tensor(memory, AICF_F32, {4}, cuda());
  const Outcome outcome = outcome_of([&] { make().run("relu", {tensor}, {tensor}); });
  CHECK(outcome.status == AICF_ERROR);
  CHECK(outcome.message == Mentions{"no GPU can be used: the NVIDIA driver"});
}

}  // namespace
}  // namespace aicf::test
