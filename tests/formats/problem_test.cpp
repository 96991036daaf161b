#include <cmath>

#include "formats/problem_spec.hpp"
#include "formats/text.hpp"
#include "support/messages.hpp"
#include "support/sample_op.hpp"

using namespace aicf::formats;
using aicf::test::Mentions;
using aicf::test::sample_op;
using aicf::test::SampleAttr;

namespace {

BoundProblem bound(const std::string& line) {
  return aicf::formats::bind(parse_sample("test.op", line), sample_op());
}

std::string shortest(const std::string& line) {
  return to_sample(unbind(bound(line), sample_op()));
}

std::string problem_refusal(const std::string& line) {
  return aicf::test::refusal_of([&] { bound(line); });
}

SampleAttr attributes(const std::string& words) {
  SampleAttr attr;
  std::memcpy(&attr, bound("f32:1 f32:1 " + words).attributes.data(), sizeof attr);
  return attr;
}

}  // namespace

TEST_CASE("operands go to their slots by position and by name") {
  const BoundProblem problem = bound("  bias=f32:4 f32:2  stats=f32:5@2 a=f32:1 ");
  REQUIRE(problem.inputs.size() == 4);
  REQUIRE(problem.outputs.size() == 2);
  CHECK(to_string(*problem.inputs[0]) == "a=f32:1");
  CHECK(to_string(*problem.inputs[1]) == "b=f32:2");
  CHECK_FALSE(problem.inputs[2]);
  CHECK(to_string(*problem.inputs[3]) == "bias=f32:4");
  CHECK_FALSE(problem.outputs[0]);
  CHECK(to_string(*problem.outputs[1]) == "stats=f32:5@2");
}

TEST_CASE("an alias takes the layout of the input at the end of its chain") {
  const BoundProblem problem = bound("f16:4x6@8,1+1 @a out=@b");
  CHECK(problem.source_of(*problem.outputs[0]) == 0);
  CHECK(problem.source_of(*problem.inputs[1]) == 0);
  CHECK_FALSE(problem.source_of(*problem.inputs[0]));
  CHECK(problem.outputs[0]->strides == std::vector<int64_t>{8, 1});
  CHECK(problem.outputs[0]->offset == 1);
}

TEST_CASE("a missing, extra, repeated or misspelt operand is named") {
  CHECK(problem_refusal("f32:1") ==
        "the input 'b' is missing; test.op takes: a b [c=...] [bias=...]");
  CHECK(problem_refusal("f32:1 f32:2 f32:3") == Mentions{"'f32:3' is one input too many"});
  CHECK(problem_refusal("f32:1 f32:1 c=f32:1 c=f32:1") ==
        Mentions{"'c' of test.op is given twice"});
  CHECK(problem_refusal("f32:1 f32:1 bais=f32:1") == Mentions{"did you mean 'bias'?"});
  CHECK(problem_refusal("f32:1 f32:1 out=a") == Mentions{"'out' is an operand of test.op"});
  CHECK(problem_refusal("f32:1 f32:1 out=x.npy") == Mentions{"takes a layout, not a file"});
  for (const char* line : {"@b @a", "f32:1 @b", "f32:1 @c", "f32:1 @out out=f32:1"}) {
    CHECK(problem_refusal(line) == Mentions{"does not lead to an input"});
  }
}

TEST_CASE("every type of attribute is read from text") {
  const SampleAttr attr =
      attributes("flag=true axis=-2 alpha=1e-5 mode=gelu dtype=bf16 order=2,0,1");
  CHECK(attr.flag == 1);
  CHECK(attr.axis == -2);
  CHECK(attr.alpha == 1e-5);
  CHECK(attr.mode == 2);
  CHECK(attr.dtype == AICF_BF16);
  CHECK(attr.order.count == 3);
  CHECK(attr.order.values[0] == 2);
  CHECK(attr.order.values[2] == 1);
  CHECK(attributes("").alpha == 1);
  CHECK(attributes("axis=none").axis == AICF_ABSENT);
  CHECK(std::isnan(attributes("alpha=nan").alpha));
}

TEST_CASE("a bad attribute is refused with its name and the nearest valid one") {
  const auto refused = [](const char* words) {
    return problem_refusal(std::string("f32:1 f32:1 ") + words);
  };
  CHECK(refused("alpah=2") == "test.op has no attribute 'alpah'; did you mean 'alpha'?");
  CHECK(refused("mode=rleu") ==
        "attribute 'mode' of test.op: unknown value 'rleu'; did you mean 'relu'?");
  CHECK(refused("alpha=1,5") == Mentions{"'1,5' is not a number"});
  CHECK(refused("alpha=") == Mentions{"'' is not a number"});
  CHECK(refused("alpha=1e999") == Mentions{"out of range"});
  CHECK(refused("axis=1.5") == Mentions{"'1.5' is not an integer"});
  CHECK(refused("flag=maybe") == Mentions{"neither true nor false"});
  CHECK(refused("dtype=f61") == Mentions{"did you mean"});
  CHECK(refused("order=1,2,3,4,5,6,7,8,9") == Mentions{"the limit is 8"});
  CHECK(refused("alpha=1 alpha=2") == Mentions{"given twice"});
  CHECK(aicf::test::refusal_of([] { parse_attribute("alpha"); }) == Mentions{"NAME=VALUE"});
}

TEST_CASE("unbinding drops what is implied, and loses nothing else") {
  CHECK(shortest("b=f32:2 a=f32:1 out=f32:2x2 alpha=1.0 mode=none") == "f32:1 f32:2");
  const std::string full =
      "f32:2x3.T f32:2 bias=f32:3+1 out=@a stats=f32:2@2 flag=true axis=0 "
      "alpha=0.30000000000000004 mode=relu dtype=f16 order=1,0";
  CHECK(shortest(full) == full);
}

TEST_CASE("attributes past a caller's struct_size keep their defaults") {
  const SampleAttr older{.struct_size = offsetof(SampleAttr, alpha), .axis = 3, .alpha = 7};
  CHECK(attribute_texts(sample_op(), &older) == std::vector<AttributeText>{{"axis", "3"}});
  CHECK(attribute_texts(sample_op(), nullptr).empty());
}

TEST_CASE("a live call is written down with its layouts, aliases and attributes") {
  float memory[2] = {};
  const TensorSpec view = parse_tensor("f32:4x6@8,1+2");
  const aicf::TensorDesc shared = describe(view, &memory[0], {});
  const aicf::TensorDesc other = describe(view, &memory[1], {});
  const aicf::TensorDesc* inputs[] = {&other, &shared, &shared};
  const aicf::TensorDesc* outputs[] = {&shared, &other};
  const SampleAttr attr{.alpha = 2};
  AicfCall call{};
  call.num_inputs = 3;
  call.num_outputs = 2;
  call.inputs = inputs;
  call.outputs = outputs;
  call.attr = &attr;
  call.aliased_inputs = 0b110;
  CHECK(to_string(spec_of(call, sample_op())) ==
        "test.op f32:4x6@8,1+2 f32:4x6@8,1+2 c=@b out=@b stats=f32:4x6@8,1+2 alpha=2");
}

TEST_CASE("a line keeps any path, and quotes only what needs it") {
  for (const char* path : {"my data/a.npy", "it's.npy", "'a' \"b\".npy", "größe\t1.npy", "a\nb.npy",
                           R"(C:\my data\a.npy)", "$(a) [1, 2].npy"}) {
    const ProblemSpec problem{"add", {{.path = path}, {.name = "b", .path = path}}};
    CHECK(parse_line(to_string(problem)) == problem);
  }
  CHECK(to_string(parse_line(R"(add bf16:"my a.npy".T b='b.npy' i32:2~1..5)")) ==
        "add 'bf16:my a.npy.T' b=b.npy i32:2~1..5");
  CHECK(parse_line(R"(cast C:\it's.npy)").operands[0].path == R"(C:\it's.npy)");
  CHECK(problem_refusal("'a.npy f32:1") == Mentions{"lacks a closing quote"});
}

TEST_CASE("a call is read as messages show it") {
  CHECK(to_string(parse_line("op(f32[4,8], half[8, 2], bias=f32[], order=[1, 0], alpha=2)")) ==
        "op f32:4x8 f16:8x2 bias=f32:scalar order=[1,0] alpha=2");
  CHECK(shortest("f32:1 f32:1 dtype=torch.bfloat16 axis=None") == "f32:1 f32:1 dtype=bf16");
}

TEST_CASE("a word is safe to paste into a shell") {
  CHECK(shell_word("it's $HOME.npy") == R"('it'\''s $HOME.npy')");
  CHECK(shell_word("f32:2@-1+1") == "f32:2@-1+1");
}
