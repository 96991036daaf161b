// The public C and C++ APIs.
#include <aicf/sdk/op.hpp>
#include <numeric>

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

/// The op "mock.update", which its signature says all of.
std::shared_ptr<const AicfOpDesc> update_op() {
  struct Update {};
  return sdk::make_op(Update{}, {.name = "mock.update",
                                 .signature = "state: T[m, n] inout, x: T[m, n] alias, w: T[m, n], "
                                              "steps: int = 3 -> out: T[m, n]",
                                 .samples = {"f32:2x2 f32:2x2 f32:2x2"}});
}

TEST_CASE_FIXTURE(Api, "an op's description may be kept after its context") {
  ops.emplace_back("mock", update_op());
  const OpDescription update = make().describe("mock.update");
  CHECK(update.signature == Mentions{"state: T[m, n] inout"});
  REQUIRE(update.inputs.size() == 3);
  CHECK(update.inputs[0].role == AICF_ROLE_IN_OUT);
  CHECK(update.inputs[1].flags == AICF_OPERAND_MAY_ALIAS);
  CHECK(update.outputs.at(0).name == "out");
  CHECK(update.default_attr.at(update.attributes.at(0).offset / sizeof(uint64_t)) == 3);
  CHECK(update.sizes.at(1).name == "n");
  CHECK(update.samples.size() == 1);

  const Context api = make();
  const std::vector<OpDescription> all = api.ops();
  CHECK(std::ranges::is_sorted(all, {}, &OpDescription::name));
  CHECK(std::ranges::count(all, "mock.update", &OpDescription::name) == 1);
  CHECK(api.describe("gelu").attributes.at(0).enum_names.at(AICF_APPROXIMATE_TANH) == "tanh");
  CHECK(outcome_of([&] { auto none = api.describe("gem"); }).message == Mentions{"'gemm'"});
  CHECK(aicf_describe(api.handle(), "gemm", nullptr, nullptr) == AICF_INVALID_ARGUMENT);
}

TEST_CASE_FIXTURE(Api, "the revision grows with a reload, which may change the determinism") {
  const Context api = make();
  const uint64_t first = api.revision();
  api.run("relu", {x}, {y});
  CHECK(api.revision() == first);
  CHECK(api.determinism() == AICF_DETERMINISM_OFF);
  std::ignore = scratch.write("manifest.toml", "bundled = false\ndeterministic = true");
  api.reload();
  CHECK(api.revision() > first);
  CHECK(api.determinism() == AICF_DETERMINISM_BITWISE);
  CHECK(api.cache_dir() == options.cache_folder);
}

TEST_CASE_FIXTURE(Api, "a call may borrow its workspace from the caller") {
  relu.workspace = 100;
  void* used = nullptr;
  relu.on_launch = [&](const sdk::Call& call) { used = call.workspace(); };
  const Context api = make();
  struct Offer {
    void* memory;
    Status status = AICF_OK;
  };
  const auto borrow = [&](Offer offer) {
    const auto lend = [](void* self, uint64_t size, const uint64_t* capture_id, void** lent) {
      CHECK(size == 100);
      CHECK(capture_id == nullptr);
      *lent = static_cast<Offer*>(self)->memory;
      return static_cast<Offer*>(self)->status;
    };
    return outcome_of([&] { api.run_borrowing("relu", {x}, {y}, {}, lend, &offer); });
  };
  CHECK(borrow({memory + 256}).status == AICF_OK);
  CHECK(used == memory + 256);
  api.run("relu", {x}, {y});
  CHECK(used != memory + 256);
  CHECK(borrow({nullptr}).status == AICF_OK);
  CHECK(used != nullptr);
  CHECK(borrow({memory + 257}).message == Mentions{"not aligned"});
  CHECK(borrow({memory + 256, AICF_ERROR}).status == AICF_ERROR);
  CHECK(relu.launched == 3);
}

TEST_CASE_FIXTURE(Api, "constant inputs reach the launch, except those that the call writes") {
  ops.emplace_back("mock", update_op());
  Mock& update = add("mock/update");
  update.info = {.name = "update", .op = "mock.update", .flags = AICF_VARIANT_IN_PLACE};
  uint64_t seen = 0;
  update.on_launch = [&](const sdk::Call& call) { seen = call.raw().constant_inputs; };
  const Context api = make();
  const auto constants = [&](const Tensor& out, uint64_t marked) {
    api.run("mock.update", {at(128), x, at(192)}, {out}, {.constant_inputs = marked});
    return seen;
  };
  CHECK(constants(y, 0b111) == 0b110);
  CHECK(constants(y, 0b010) == 0b010);  // of a cached call
  CHECK(constants(y, 0) == 0);
  CHECK(constants(x, 0b111) == 0b100);
}

TEST_CASE_FIXTURE(Api, "a request that ends before constant_inputs marks none") {
  relu.on_launch = [&](const sdk::Call& call) { CHECK_FALSE(call.is_constant(0)); };
  const Context api = make();
  const Operands inputs{x};
  const Operands outputs{y};
  AicfRequest request = detail::request("relu", inputs, outputs, {.constant_inputs = 1});
  request.struct_size = 64;
  for (int call = 0; call < 2; ++call) CHECK(aicf_run(api.handle(), &request) == AICF_OK);
  CHECK(relu.launched == 2);
}

struct Packing : Api {
  static constexpr const char* kOp = "gemm_quantized";

  Packing() {
    add("mock/quantized").info = {.name = "quantized", .op = kOp, .understands = "format=1"};
    std::iota(pairs.begin(), pairs.end(), uint8_t{7});
  }

  std::array<uint8_t, 120> pairs{};
  alignas(256) std::array<uint8_t, 8192> bytes{};
  Tensor weight{pairs.data(), AICF_U4, {5, 48}};
  Tensor packed = Tensor(bytes.data(), AICF_U4, {5, 48}).packed(1);
};

TEST_CASE_FIXTURE(Packing, "unpacking gives back what was packed, within the packed size") {
  const Context api = make();
  CHECK(api.describe(kOp).formats.at(0).id == 1);
  const uint64_t size = api.packed_size(kOp, "weight", packed);
  REQUIRE(size < bytes.size());
  bytes.fill(0xAB);
  api.pack(kOp, "weight", weight, packed);
  CHECK(std::all_of(&bytes[size], &bytes.back(), [](uint8_t byte) { return byte == 0xAB; }));
  std::array<uint8_t, 120> unpacked{};
  api.pack(kOp, "weight", packed, Tensor(unpacked.data(), AICF_U4, {5, 48}));
  CHECK(unpacked == pairs);
}

TEST_CASE_FIXTURE(Packing, "packing refuses what does not fit the format") {
  const Context api = make();
  const auto refusal = [&](const char* input, const Tensor& from, const Tensor& to) {
    return outcome_of([&] { api.pack(kOp, input, from, to); }).message;
  };
  CHECK(refusal("wieght", weight, packed) == Mentions{"did you mean 'weight'"});
  CHECK(refusal("a", weight, packed) == Mentions{"a has no format 1"});
  CHECK(refusal("weight", weight, packed.packed(9)) == Mentions{"has no format 9"});
  CHECK(refusal("weight", packed, packed) == Mentions{"must be strided"});
  CHECK(refusal("weight", weight.transposed(), packed) == Mentions{"one dtype and shape"});
  CHECK(refusal("weight", x, y.packed(1)) == Mentions{"cannot be in the format"});
  CHECK(refusal("weight", Tensor(pairs.data(), AICF_U4, {5, 48}, cuda()), packed) ==
        Mentions{"host memory"});
  CHECK(refusal("weight", Tensor(nullptr, AICF_U4, {5, 48}), packed) == Mentions{"is null"});
  CHECK(refusal("weight", Tensor(&bytes[200], AICF_U4, {5, 48}), packed) == Mentions{"overlaps"});
}

TEST_CASE_FIXTURE(Packing, "an output may not overlap the far end of a packed weight") {
  const Context api = make();
  const uint64_t size = api.packed_size(kOp, "weight", packed);
  REQUIRE(size > pairs.size() + sizeof(float));
  const auto writing_at = [&](uint64_t offset) {
    return outcome_of([&] {
      api.run(kOp, {Tensor(memory, AICF_F32, {1, 48}), packed, Tensor(memory, AICF_F32, {5, 1})},
              {Tensor(&bytes.at(offset), AICF_F32, {1, 5})});
    });
  };
  CHECK(writing_at(size).message == "");
  CHECK(writing_at(size - sizeof(float)).message == Mentions{"partly overlaps weight"});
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
