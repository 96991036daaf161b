#include <doctest/doctest.h>

#include <aicf/sdk/op.hpp>
#include <deque>

#include "formats/decomposition.hpp"
#include "formats/problem_spec.hpp"
#include "ops/builtin.hpp"
#include "support/messages.hpp"

namespace aicf::test {
namespace {

struct Declared {};

std::shared_ptr<const AicfOpDesc> declare(const char* signature,
                                          const char* decomposition = nullptr) {
  return sdk::make_op(Declared{},
                      {.name = "test.op", .signature = signature, .decomposition = decomposition});
}

/// The outputs and sizes, or the refusal. A length of 999 is unknown.
std::string inferred(const char* signature, std::string_view sample) {
  const auto op = declare(signature);
  formats::BoundProblem bound = formats::bind(formats::parse_sample("test.op", sample), *op);
  std::deque<TensorDesc> tensors;
  std::vector<const TensorDesc*> inputs;
  for (auto& spec : bound.inputs) {
    inputs.push_back(spec ? &tensors.emplace_back(formats::describe(*spec, nullptr, {})) : nullptr);
    if (spec) std::ranges::replace(spec->shape, 999, AICF_UNKNOWN_LENGTH);
  }
  std::array<char, 512> message{};
  AicfCall call{};
  call.num_inputs = static_cast<uint32_t>(inputs.size());
  call.inputs = inputs.data();
  call.attr = bound.attributes.data();
  call.message = message.data();
  call.message_size = message.size();
  std::string text;
  std::vector<int64_t> sizes(op->num_sizes);
  const auto set_output = [](void* self, uint32_t, AicfDtype dtype, int32_t ndim,
                             const int64_t* shape) {
    *static_cast<std::string*>(self) +=
        base::cat(base::dtype_name(dtype), base::shape_text({shape, shape + ndim}), " ");
  };
  AicfInference result{AICF_INFERENCE_SIZE, &text, set_output, sizes.data(), 0, 0};
  return op->infer(op->user_data, &call, &result) == AICF_OK ? text + base::shape_text(sizes)
                                                             : message.data();
}

TEST_CASE("a signature gives outputs and sizes, and says what does not fit") {
  const char* const grouped =
      "x: T[m, k], scales?: f32[ceil_div(k, group)], group: int = 4 -> out: T[m, 2 * k], top: "
      "i32[m]; group > 0";
  CHECK(inferred(grouped, "f16:3x9 scales=f32:3") == "f16[3,18] i32[3] [3,9]");
  CHECK(inferred(grouped, "f16:3x999 scales=f32:7") == "f16[3,?] i32[3] [3,?]");
  CHECK(inferred(grouped, "f16:3x9 scales=f32:3 group=8") ==
        "x is f16[3,9], group is 8 and scales is f32[3], but scales must be [ceil_div(k, group)], "
        "which is [2]");
  CHECK(inferred(grouped, "f16:3x9 group=0") == "group is 0, but it needs group > 0");
  CHECK(inferred(grouped, "i32:3x9") == "x is i32[3,9], but must be f64, f32, f16 or bf16");
  CHECK(inferred(grouped, "f16:9") == "x is f16[9], but must be T[m, k], with 2 dimensions");
}

TEST_CASE("leading dimensions must be equal unless they broadcast") {
  const char* const equal = "a: T[..., n], b: T[..., n] -> out: T[...]";
  CHECK(inferred(equal, "f32:2x3x4 f32:2x3x4") == "f32[2,3] [6,4]");
  CHECK(inferred(equal, "f32:2x3x4 f32:3x4") == Mentions{"b must be [..., n], which is [2,3,4]"});
  CHECK(inferred(equal, "f32:3x4 f32:2x3x4") == Mentions{"b must be [..., n], which is [3,4]"});
  CHECK(inferred(equal, "f32:1x4 f32:3x4") == Mentions{"b must be"});
  CHECK(inferred(equal, "f32:4 f16:4") ==
        "a is f32[4] and b is f16[4], but they must have one dtype");

  const char* const broadcast =
      "a: T[#..., #n], b: T[#..., n], c?: T[..., n] broadcast -> out: T[..., n]";
  CHECK(inferred(broadcast, "f32:5x1x1 f32:3x4 c=f32:4") == "f32[5,3,4] [15,4]");
  CHECK(inferred(broadcast, "f32:999x1 f32:1x4") == "f32[?,4] [?,4]");
  CHECK(inferred(broadcast, "f32:4 f32:1") == Mentions{"b must be"});
  CHECK(inferred(broadcast, "f32:1x4 f32:4 c=f32:3x4") == Mentions{"c must broadcast to"});
  CHECK(inferred(broadcast, "f32:4 f32:4 c=f32:1x4") == Mentions{"c must broadcast to"});
}

TEST_CASE("a length may depend on which inputs are present") {
  const char* const paged =
      "k: T[table ? pages : b, n], table?: i32[b, w] -> out: T[b]; keys = table ? w * n : n; "
      "sizes(b, keys)";
  CHECK(inferred(paged, "f32:7x16") == "f32[7] [7,16]");
  CHECK(inferred(paged, "f32:7x16 table=i32:2x3") == "f32[2] [2,48]");
}

TEST_CASE("attributes lie as the fields of a C struct do") {
  struct Attr {
    uint32_t struct_size;
    int32_t mode;
    double eps;
    int32_t flag;
    AicfIntList dims;
  };
  const auto op = declare(
      "x: T[n], mode: a|b = b, eps: float = 1e-5 runtime, flag: bool = true, dims: ints = [2, -1] "
      "-> out: T[n]");
  const auto& defaults = *static_cast<const Attr*>(op->default_attr);
  CHECK(defaults.struct_size == sizeof(Attr));
  CHECK(std::tuple(defaults.mode, defaults.eps, defaults.flag, defaults.dims.count,
                   defaults.dims.values[1]) == std::tuple(1, 1e-5, 1, 2, -1));
  CHECK(op->attrs[1]->flags == AICF_ATTR_RUNTIME);
}

TEST_CASE("a mistake in a signature is named") {
  const std::pair<const char*, const char*> mistakes[] = {
      {"x: T[n] -> out: T[m]", "unknown name 'm'"},
      {"x: f17[n] -> out: f32[n]", "unknown dtype 'f17'; did you mean 'f16'?"},
      {"x: T[n], x: T[n] -> out: T[n]", "'x' has another meaning"},
      {"x: T[n] inplace -> out: T[n]", "unknown word 'inplace'"},
      {"x: T[n], eps: float -> out: T[n]", "an attribute's = and default"},
      {"x: T[n], eps: float = 1 -> out: T[eps]", "'eps' is no integer"},
      {"x: T[n], row: int = 0 runtime -> out: T[]; row < n", "'row' is read at each launch"},
      {"x: F32[n] -> out: f32[n]", "write 'F32' as 'f32'"},
      {"x: T[n] -> out: T[...]", "no required input gives the ..."},
      {"x: T[n] -> out: float[n]", "out needs one dtype"},
      {"x: T[n] -> out: T[a]; a = b; b = n", "'b' is used before it is defined"},
      {"x: T[n] -> out: T[n]; varying(m)", "unknown size 'm'"},
      {"x: T[n], a: int = 0 at=4 -> out: T[n]", "misaligned"},
      {"x: T[n]", "expected '->' at the end"}};
  for (const auto& [signature, words] : mistakes) {
    CHECK(refusal_of([text = signature] { declare(text); }) == Mentions{words});
  }
}

TEST_CASE("a formula gives no negative length, and a length may be named batch") {
  constexpr const char* kCut = "x: T[n], cut: int = 0 -> out: T[n - cut]";
  CHECK(inferred(kCut, "f32:3 cut=4") == Mentions{"out is T[n - cut], which gives a length of -1"});
  CHECK(declare("x: T[batch, n], y: T[..., n] -> out: T[n]")->num_sizes == 2);
}

TEST_CASE("a decomposition chooses by the inputs that are present") {
  const auto op = declare("x: T[n], gain?: T[n] -> out: T[n]",
                          "h = gain ? rms_norm(x, gain) : x; out = gain ? relu(h) : silu(h)");
  const auto steps = [&](uint64_t absent) {
    std::string text;
    for (const auto& step : formats::decomposition_of(*op, ops::builtin_ops(), absent).steps) {
      text += base::cat(step.op->name, "(", step.inputs[0]->value, ") ");
    }
    return text;
  };
  CHECK(steps(0) == "rms_norm(0) relu(3) ");
  CHECK(steps(2) == "silu(0) ");
}

TEST_CASE("only the last step of a decomposition updates an operand") {
  struct Step {
    void reference(const sdk::Call& /*call*/, const sdk::Reference& /*query*/) const {}
  };
  constexpr const char* kSignature = "x: T[n], sum: T[n] inout -> out: T[n]";
  const auto step = sdk::make_op(Step{}, {.name = "test.add-up", .signature = kSignature});
  const std::pair<const char*, const char*> cases[] = {
      {"h = relu(sum); out = test.add-up(h, sum)", ""},
      {"h = test.add-up(x, sum); out = relu(h)", "the last step must do that"},
      {"h = test.add-up(x, sum); out = test.add-up(h, sum)", "and no other"},
      {"out = test.add-up(sum, x)", "must therefore be an inout operand"},
      {"out = test.op(x, sum)", "test.op cannot be a step"}};
  for (const auto& [decomposition, words] : cases) {
    const auto op = declare(kSignature, decomposition);
    std::vector known{step.get(), op.get()};
    std::ranges::copy(ops::builtin_ops(), std::back_inserter(known));
    const std::string refusal = refusal_of([&] { formats::decomposition_of(*op, known); });
    CHECK(refusal == Mentions{words});
    CHECK(refusal.empty() == (*words == '\0'));
  }
}

TEST_CASE("a mistake in a decomposition is named") {
  const std::pair<const char*, const char*> mistakes[] = {
      {"h = rms_norm(x, eps=eps); out = gemm(h, w.T, activation=relu);", ""},
      {"out = rmsnorm(x)", "did you mean 'rms_norm'?"},
      {"h = relu(x)", "no step gives out"},
      {"out = add(x, out)", "out is used before"},
      {"out = add(x)", "the input b of add is missing"},
      {"x = relu(x)", "x is given a value twice"},
      {"out = w ? relu(x) : silu(x)", "w is never absent"},
      {"out = x", "expected a step that gives the output"},
      {"out = softmax(x, axis=eps)", "eps has another type"},
      {"out = gelu(x, approximate=fast)", "'fast'"}};
  for (const auto& [decomposition, words] : mistakes) {
    const auto op =
        declare("x: T[m, k], w: T[n, k], eps: float = 1 runtime -> out: T[m, n]", decomposition);
    const std::string refusal =
        refusal_of([&] { formats::decomposition_of(*op, ops::builtin_ops()); });
    CHECK(refusal == Mentions{words});
    CHECK(refusal.empty() == (*words == '\0'));
  }
  AicfOpDesc with_both = *ops::builtin_ops()[0];
  with_both.decomposition = "out = relu(x)";
  CHECK(refusal_of([&] { formats::decomposition_of(with_both, ops::builtin_ops()); }) ==
        Mentions{"cannot have another"});
}

}  // namespace
}  // namespace aicf::test
