// What a call may be given, and what a variant then sees.
#include <aicf/sdk/op.hpp>
#include <random>
#include <set>

#include "core/model/overlap.hpp"
#include "rig.hpp"

namespace aicf::test {
namespace {

struct Calls : Rig {
  Calls() {
    for (const char* op : {"relu", "add", "gemm", "cast"}) {
      add(std::string("mock/") + op).info = {
          .name = op, .op = op, .flags = AICF_VARIANT_IN_PLACE, .understands = "alpha out_dtype"};
    }
    start();
  }

  /// The message of a call that must be refused before any launch.
  std::string refusal(const char* op, const Operands& inputs, const Operands& outputs,
                      const void* attr = nullptr) {
    const int before = launches();
    const Outcome outcome = try_run(op, inputs, outputs, {attr});
    CHECK(outcome.status == AICF_INVALID_ARGUMENT);
    CHECK(launches() == before);
    return outcome.message;
  }
  [[nodiscard]] int launches() const {
    int count = 0;
    for (const Mock& mock : mocks) count += mock.launched;
    return count;
  }
  [[nodiscard]] Tensor at(int offset, std::initializer_list<int64_t> shape) const {
    return {memory + offset, AICF_F32, shape};
  }

  alignas(256) float memory[1024] = {};
  Tensor x = at(0, {4, 4});
  Tensor y = at(512, {4, 4});
};

TEST_CASE_FIXTURE(Calls, "an empty output is no error, and launches nothing") {
  const Tensor empty(nullptr, AICF_F32, {3, 0});
  for (int i = 0; i < 2; ++i) CHECK(try_run("silu", {empty}, {empty}).status == AICF_OK);
  CHECK(run("gemm f32:0x8 f32:8x2").empty());
  CHECK(launches() == 0);
}

TEST_CASE_FIXTURE(Calls, "a GEMM with no terms still runs, for its zeros and its epilogue") {
  const Tensor a(nullptr, AICF_F32, {4, 0});
  CHECK(try_run("gemm", {a, a.transposed()}, {y}).message == "");
  CHECK(launches() == 1);
}

TEST_CASE_FIXTURE(Calls,
                  "any input strides, any rank and more than 2^31 elements reach a variant") {
  for (const char* input : {"4x6@0,1", "4x6@-6,-1", "4x6@8,1", "4x6.T", "4x6@1,1", "scalar",
                            "70000x70000", "2x1x2x1x2x1x2x1x2x1x2x1x2x1x2x1x2x1x2"}) {
    CHECK(run(std::string("relu f32:") + input) == "mock/relu");
  }
  const std::vector<int64_t> ones(500, 1);
  TensorDesc deep = x.desc();
  deep.ndim = 500;
  deep.shape = deep.stride = ones.data();
  for (int i = 0; i < 2; ++i) CHECK(try_run("relu", {deep}, {deep}).message == "");
}

TEST_CASE_FIXTURE(Calls, "the host computes contiguity, alignment and aliasing itself") {
  AicfCall seen{};
  TensorDesc input{};
  mocks[1].on_launch = [&](const sdk::Call& call) {
    seen = call.raw();
    input = call.input(0);
  };
  TensorDesc lying = at(1, {4, 4}).desc();
  lying.shape = x.desc().shape;
  lying.stride = x.desc().stride;
  lying.alignment = 256;
  REQUIRE(try_run("add", {lying, y}, {y}).message == "");
  CHECK(input.data == memory + 1);
  CHECK(input.alignment == 4);
  CHECK(input.contiguous == 1);
  CHECK(seen.aliased_inputs == 0b10);
  REQUIRE(try_run("add", {x.transposed(), x}, {y}).message == "");
  CHECK(input.alignment == 256);
  CHECK(input.contiguous == 0);
  CHECK(seen.aliased_inputs == 0);
  REQUIRE(try_run("add", {y, y}, {y}).message == "");
  CHECK(seen.aliased_inputs == 0b11);
}

TEST_CASE_FIXTURE(Calls, "a size that overflows is refused") {
  constexpr int64_t kHuge = int64_t{1} << 40;
  for (const Tensor& huge :
       {at(0, {kHuge, kHuge}), at(0, {kHuge, kHuge}).strided({0, 0}), at(0, {kHuge, kHuge, 0}),
        at(0, {INT64_MAX}), x.strided({INT64_MAX, 1}), x.strided({INT64_MIN, 1})}) {
    CHECK(refusal("relu", {huge}, {y}) == Mentions{"overflows"});
  }
  CHECK(try_run("add f32:1099511627776x1@0,0 f32:1099511627776@0").status == AICF_INVALID_ARGUMENT);
  CHECK(refusal("relu", {at(0, {4, -1})}, {y}) == "relu: x has a negative length: f32[4,-1]");
}

TEST_CASE_FIXTURE(Calls, "null data is refused, on a cached call too") {
  const Tensor null(nullptr, AICF_F32, {4, 4});
  for (int i = 0; i < 3; ++i) {
    CHECK(refusal("relu", {null}, {y}) == "relu: x has elements, but its data is null");
    CHECK(refusal("relu", {x}, {null}) == "relu: out has elements, but its data is null");
    CHECK(refusal("relu", {null}, {null}) == Mentions{"null"});
    CHECK(try_run("relu", {x}, {y}).status == AICF_OK);
  }
  CHECK(refusal("silu", {null}, {y}) == Mentions{"null"});  // though no variant would run it
}

TEST_CASE_FIXTURE(Calls, "malformed tensors and requests are refused") {
  const auto changed = [&](void (*change)(TensorDesc&)) {
    TensorDesc tensor = x.desc();
    change(tensor);
    return refusal("relu", {tensor}, {y});
  };
  for (int i = 0; i < 2; ++i) REQUIRE(try_run("relu", {x}, {y}).status == AICF_OK);
  CHECK(changed([](TensorDesc& t) { t.struct_size = 0; }) == Mentions{"AICF_TENSOR_DESC_SIZE"});
  CHECK(changed([](TensorDesc& t) { t.dtype = 99; }) == "relu: x has the unknown dtype 99");
  CHECK(changed([](TensorDesc& t) { t.ndim = -1; }) == "relu: x has rank -1");
  CHECK(changed([](TensorDesc& t) { t.stride = nullptr; }) == Mentions{"null shape or stride"});
  CHECK(changed([](TensorDesc& t) { t.data = static_cast<char*>(t.data) + 2; }) ==
        Mentions{"not a multiple of 4"});
  CHECK(changed([](TensorDesc& t) { t.device = cuda(1); }) ==
        "relu: out is on cpu, but x is on cuda:1");
  CHECK(refusal("rellu", {x}, {y}) == "unknown op 'rellu'; did you mean 'relu'?");
  CHECK(refusal("add", {x}, {y}) == "add: input b is missing");
  CHECK(refusal("relu", {x}, {}) == "relu: output out is missing");
  CHECK(refusal("relu", {x, x}, {y}) == "relu: it takes 1 input, not 2");
  CHECK(try_run("relu", {x, nullptr}, {y}).status == AICF_OK);
  CHECK(refusal("relu", {x}, {at(512, {2, 8})}) ==
        "relu(f32[4,4]) gives f32[4,4], but out is f32[2,8]");
  CHECK(refusal("gemm", {x, at(64, {3, 4})}, {y}) == Mentions{"f32[3,4]"});
}

TEST_CASE_FIXTURE(Calls, "an output that overlaps itself is refused") {
  for (const Tensor& out : {y.strided({0, 1}), y.strided({3, 1}), y.strided({-2, 3})}) {
    CHECK(refusal("relu", {x}, {out}) == Mentions{"overlaps itself"});
  }
  for (const Tensor& out : {y.strided({-4, 1}), y.strided({4, 5}), y.transposed()}) {
    CHECK(try_run("relu", {x}, {out}).message == "");
  }
}

TEST_CASE_FIXTURE(Calls,
                  "an output that partly overlaps an input is refused, on a cached call too") {
  const char* const kOverlaps = "relu: out is written, but partly overlaps x";
  for (int i = 0; i < 3; ++i) {
    CHECK(refusal("relu", {at(0, {128})}, {at(64, {128})}) == kOverlaps);
    CHECK(refusal("relu", {at(64, {128})}, {at(0, {128})}) == kOverlaps);
    CHECK(try_run("relu", {at(0, {128})}, {at(128, {128})}).status == AICF_OK);
  }
  CHECK(refusal("relu", {x}, {x.transposed()}) == kOverlaps);
  CHECK(refusal("add", {x, at(0, {4})}, {x}) == Mentions{"partly overlaps b"});
  CHECK(refusal("gemm", {x, y}, {x}) == Mentions{"same memory as a"});
}

TEST_CASE_FIXTURE(Calls, "views that interleave without touching are allowed") {
  const auto columns = [&](int first) { return at(first, {8, 64}).strided({128, 1}); };
  for (int i = 0; i < 2; ++i) CHECK(try_run("relu", {columns(0)}, {columns(64)}).message == "");
  CHECK(refusal("relu", {columns(0)}, {columns(63)}) == Mentions{"overlaps"});
  CHECK(refusal("relu", {columns(0)}, {columns(65)}) == Mentions{"overlaps"});
  CHECK(try_run("relu", {at(0, {9}).strided({2})}, {at(1, {9}).strided({2})}).message == "");

  const auto tall = [&](int first) { return at(first, {1 << 30, 46}).strided({100, 1}); };
  CHECK(try_run("relu", {tall(0)}, {tall(47)}).message == "");
}

/// A random view, and the half-bytes that it covers, listed one by one.
struct RandomView {
  explicit RandomView(std::mt19937& random) {
    const auto between = [&](int low, int high) {
      return std::uniform_int_distribution(low, high)(random);
    };
    desc.dtype = std::array{AICF_I4, AICF_U8, AICF_F16, AICF_F32}[between(0, 3)];
    const int width = sdk::dtype_bits(desc.dtype) / 4;
    const int64_t address = 4096 + between(-12, 12) * std::max(width / 2, 1);
    desc.data = reinterpret_cast<void*>(address);
    desc.ndim = between(0, 3);
    for (int i = 0; i < desc.ndim; ++i) {
      shape[i] = between(1, 4);
      stride[i] = between(-9, 9);
    }
    for (int64_t index = 0; index < sdk::element_count(desc); ++index) {
      const int64_t start = 2 * address + width * sdk::offset_of(desc, sdk::shape_of(desc), index);
      for (int i = 0; i < width; ++i) repeats |= !covered.insert(start + i).second;
    }
  }

  int64_t shape[3] = {};
  int64_t stride[3] = {};
  TensorDesc desc{AICF_TENSOR_DESC_SIZE, 0, nullptr, shape, stride, {}, 0, 0, 0, 0};
  std::set<int64_t> covered;
  bool repeats = false;
};

TEST_CASE("overlap and extent agree with listing every element") {
  std::mt19937 random(7);  // NOLINT(bugprone-random-generator-seed): the cases are to repeat
  for (int i = 0; i < 20000; ++i) {
    const RandomView a(random);
    const RandomView b(random);
    const bool shared =
        std::ranges::any_of(a.covered, [&](int64_t at) { return b.covered.count(at); });
    REQUIRE(core::overlap(a.desc, b.desc) == shared);
    REQUIRE(core::overlaps_itself(a.desc) == a.repeats);
    const auto address = reinterpret_cast<int64_t>(a.desc.data);
    REQUIRE(address + core::extent_of(a.desc)->begin == *a.covered.begin() / 2);
    REQUIRE(address + core::extent_of(a.desc)->end == *a.covered.rbegin() / 2 + 1);
  }
}

TEST_CASE_FIXTURE(Calls, "a run-time attribute takes new values without a new plan") {
  double seen = 0;
  mocks[2].on_launch = [&](const sdk::Call& call) { seen = call.attr<AicfGemmAttr>().alpha; };
  for (const double alpha : {2.0, 1.0, -0.5, 3.0, 1.0}) {
    run("gemm f32:4x4 f32:4x4 alpha=" + std::to_string(alpha));
    CHECK(seen == alpha);
  }
  CHECK(mocks[2].prepared == 2);  // at its default, and not
}

TEST_CASE_FIXTURE(Calls,
                  "a shorter attribute struct gets defaults, and a longer one must end in zeros") {
  AicfGemmAttr seen{};
  mocks[2].on_launch = [&](const sdk::Call& call) { seen = call.attr<AicfGemmAttr>(); };
  struct {
    AicfGemmAttr known = AICF_GEMM_ATTR_INIT;
    int64_t later = 0;
  } attr;
  attr.known.alpha = 2;
  attr.known.beta = 7;
  attr.known.struct_size = AICF_SIZE_THROUGH(AicfGemmAttr, alpha);
  REQUIRE(try_run("gemm", {x, x}, {y}, {&attr}).message == "");
  CHECK(seen.struct_size == sizeof seen);
  CHECK(seen.alpha == 2);
  CHECK(seen.beta == 1);

  attr.known.beta = 1;
  attr.known.struct_size = sizeof attr;
  CHECK(try_run("gemm", {x, x}, {y}, {&attr}).message == "");
  attr.later = 1;
  CHECK(refusal("gemm", {x, x}, {y}, &attr) == Mentions{"not zero"});
  attr.known.struct_size = 12;
  CHECK(refusal("gemm", {x, x}, {y}, &attr) == Mentions{"ends inside alpha"});
  attr.known.struct_size = 0;
  CHECK(refusal("gemm", {x, x}, {y}, &attr) == Mentions{"ATTR_INIT"});
  attr.known = AICF_GEMM_ATTR_INIT;
  attr.known.activation = 50;
  CHECK(refusal("gemm", {x, x}, {y}, &attr) == "gemm: activation cannot be 50");
}

TEST_CASE_FIXTURE(Calls, "another layout, alignment, dtype or attribute is another key") {
  std::set<std::string> keys;
  const auto problems = {"f32:4x4 f32:4x4",
                         "f32:4x4 f32:4x4.T",
                         "f32:4x4 f32:4x4@8,1",
                         "f32:4x4+1 f32:4x4",
                         "f32:4x4+16 f32:4x4",
                         "f16:4x4 f16:4x4",
                         "f32:4x4 f32:4x4 alpha=2",
                         "f32:4x4 f32:4x4 out=f32:4x4.T",
                         "f32:4x4 f32:4x4 out_dtype=f16"};
  for (const std::string text : problems) {
    keys.insert(problem("gemm " + text).key());
    run("gemm " + text);
  }
  CHECK(keys.size() == problems.size());
  CHECK(mocks[2].prepared == std::ssize(problems));

  run("gemm f32:1x4@4,1 f32:4x4");
  run("gemm f32:1x4@99,1 f32:4x4");
  CHECK(mocks[2].prepared == std::ssize(problems) + 1);
  CHECK(problem("relu f32:1x4@4,1").key() == problem("relu f32:1x4@99,1").key());
}

TEST_CASE_FIXTURE(Calls, "keys and classes are spelt as tuning files have them") {
  const core::Problem linear = problem("gemm bf16:16x64 bf16:32x64.T bias=bf16:32+1 alpha=2");
  CHECK(linear.key() ==
        "gemm@1 a=bf16[16,64]/64,1/256 b=bf16[64,32]/1,64/256 bias=bf16[32]/1/2 "
        "out=bf16[16,32]/32,1/256 alpha=*");
  CHECK(linear.class_key() ==
        "gemm@1 a=bf16/0,1/16 b=bf16/1,0/16 bias=bf16/0/2 out=bf16/0,1/16 alpha=*");
  CHECK(problem("gemm bf16:1x8 bf16:5x8.T bias=bf16:5+1 alpha=3").class_key() ==
        linear.class_key());
  CHECK(std::ranges::equal(linear.sizes(), std::array{1, 16, 32, 64}));
  CHECK(linear.flops() == 2 * 16 * 32 * 64);
  CHECK(linear.bytes() == 2 * (16 * 64 + 32 * 64 + 32 + 16 * 32));
}

TEST_CASE_FIXTURE(Calls, "calls that look alike each get the plan of their own problem") {
  Mock& gemm = add("other/gemm", AICF_PRIORITY_TUNED);
  gemm.info = {.name = "gemm",
               .op = "gemm",
               .flags = AICF_VARIANT_IN_PLACE,
               .understands = "c bias alpha beta activation=relu format=1"};
  std::string seen;
  gemm.on_launch = [&](const sdk::Call& call) {
    seen = to_sample(formats::spec_of(call.raw(), context->registry()->op("gemm")->descriptor()));
  };
  start();
  const auto others = {"",
                       ".T",
                       "+4",
                       "@8,1",
                       "%1",
                       " alpha=2",
                       " alpha=3",
                       " beta=2",
                       " activation=relu",
                       " c=f32:4x4",
                       " bias=f32:4x4",
                       " c=f32:4x4 out=@c",
                       " out=f32:4x4.T"};
  for (const std::string earlier : others) {
    for (const std::string later : others) {
      for (int i = 0; i < 3; ++i) run("gemm f32:4x4 f32:4x4" + earlier);
      run("gemm f32:4x4 f32:4x4" + later);
      CHECK(seen == "f32:4x4 f32:4x4" + later);
    }
  }
  CHECK(gemm.prepared == std::ssize(others) - 1);
  for (const char* forced : {"mock/gemm", "other/gemm", "mock/gemm"}) {
    for (int i = 0; i < 3; ++i) CHECK(run("gemm f32:4x4 f32:4x4", forced) == forced);
  }
  CHECK(run("gemm f32:4x4 f32:4x4") == "other/gemm");
}

struct Scatter {
  void infer(const sdk::Call& /*call*/, sdk::Inference& /*result*/) const {}
};

struct ScatterAttr {
  uint32_t struct_size = sizeof(ScatterAttr);
  AicfIntList axes{};
};

TEST_CASE_FIXTURE(Calls, "an added op's in-out operands, host operands and lists are dispatched") {
  static const ScatterAttr defaults;
  ops = {{"mock",
          sdk::make_op(
              Scatter{},
              {.name = "test.scatter",
               .operands = {{"table", AICF_ROLE_IN_OUT}, {"rows", AICF_ROLE_IN, AICF_OPERAND_HOST}},
               .attrs = {{"axes", AICF_ATTR_INT_LIST, offsetof(ScatterAttr, axes)}},
               .default_attr = &defaults})}};
  Mock& scatter = add("mock/scatter");
  scatter.info = {.name = "scatter", .op = "test.scatter", .understands = "axes"};
  start();
  for (const AicfIntList& axes : {AicfIntList{1, {5, 0}}, {1, {5, 9}}, {2, {5, 9}}}) {
    const ScatterAttr attr{.axes = axes};
    CHECK(try_run("test.scatter", {x, y}, {}, {&attr}).message == "");
  }
  CHECK(scatter.prepared == 2);  // a list's spare places mean nothing
  CHECK(refusal("test.scatter", {x, x}, {}) ==
        Mentions{"table is written, but partly overlaps rows"});
  CHECK(refusal("test.scatter", {x, Tensor(memory, AICF_F32, {1}, cuda())}, {}) ==
        Mentions{"must be in host memory"});
  const ScatterAttr too_long{.axes = {9, {}}};
  CHECK(refusal("test.scatter", {x, y}, {}, &too_long) == Mentions{"8 at most"});
}

TEST_CASE_FIXTURE(Calls, "a launch that fails is an error that names the variant") {
  mocks[0].on_launch = [](const sdk::Call&) { throw std::runtime_error("out of registers"); };
  const Outcome outcome = try_run("relu", {x}, {y});
  CHECK(outcome.status == AICF_ERROR);
  CHECK(outcome.message == "mock/relu: out of registers");
}

}  // namespace
}  // namespace aicf::test
