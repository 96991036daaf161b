#include <doctest/doctest.h>

#include <set>

#include "ops/builtin.hpp"
#include "ops/problem.hpp"
#include "support/messages.hpp"

namespace aicf::test {
namespace {

using Sizes = std::vector<int64_t>;

std::string output_of(const std::string& line) { return infer(line).text(); }
std::string refusal(const std::string& line) {
  return refusal_of([&] { infer(line); });
}

TEST_CASE("every op's samples are valid, and show each of its inputs and attributes") {
  CHECK(ops::builtin_ops().size() >= 15);
  for (const AicfOpDesc* op : ops::builtin_ops()) {
    INFO(std::string(op->name));
    std::set<std::string> shown;
    for (const char* sample : std::span(op->samples, op->num_samples)) {
      CHECK(refusal(op->name + (" " + std::string(sample))) == "");
      const auto bound = formats::bind(formats::parse_sample(op->name, sample), *op);
      for (const auto& input : bound.inputs) {
        if (input) shown.insert(input->name);
      }
      for (const auto& text : formats::attribute_texts(*op, bound.attributes.data())) {
        shown.insert(text.name);
      }
    }
    CHECK(shown.size() == op->num_operands - 1 + op->num_attrs);
  }
}

TEST_CASE("binary ops broadcast as NumPy does") {
  CHECK(output_of("add f32:2x1x4 f32:3x1") == "f32[2,3,4]");
  CHECK(output_of("sub bf16:scalar bf16:5") == "bf16[5]");
  CHECK(output_of("mul f16:1x3 f16:0x1") == "f16[0,3]");
  CHECK(output_of("add f64:scalar f64:scalar") == "f64[]");
  CHECK(infer("add f32:2x1x4 f32:3x1").sizes == Sizes{24});
}

TEST_CASE("operands that do not fit are refused with their dtypes and shapes") {
  CHECK(refusal("add f32:2x3 f32:4") == "a is f32[2,3] and b is f32[4], which do not broadcast");
  CHECK(refusal("add f32:0 f32:2") == Mentions{"do not broadcast"});
  CHECK(refusal("mul f32:3 f16:3") == Mentions{"a is f32[3] and b is f16[3]"});
  for (const std::string op :
       {"relu", "silu", "gelu", "reduce", "softmax", "rms_norm", "layer_norm"}) {
    CHECK(refusal(op + " i32:4") == "x is i32[4], but must be f64, f32, f16 or bf16");
    CHECK(refusal(op + " f8e4m3:4") == Mentions{"f8e4m3[4]"});
  }
}

TEST_CASE("an output with more elements than 63 bits can count is refused") {
  CHECK(refusal("add f32:4294967296x1 f32:4294967296") == Mentions{"too many elements"});
}

TEST_CASE("an unknown length matches any other, and what follows from it is unknown") {
  CHECK(output_of("add f32:999x999x999 f32:1x5x999") == "f32[?,5,?]");
  CHECK(output_of("add f32:1x5 f32:999x999") == "f32[?,5]");
  CHECK(output_of("gemm f16:999x999x8 f16:999x4 bias=f16:4 c=f16:7x4") == "f16[?,7,4]");
  CHECK(infer("gemm f16:999x999x8 f16:999x4").sizes == Sizes{-1, -1, 4, 8});
  CHECK(infer("gemm f16:999x8 f16:8x4").flops == 0);
  CHECK(output_of("reduce f32:999x6 axis=1 kind=max") == "f32[?]");
  CHECK(output_of("layer_norm f32:2x999 weight=f32:8") == "f32[2,8]");
  CHECK(refusal("gemm f16:999x8 f16:9x999") == Mentions{"a is f16[?,8] and b is f16[9,?]"});
}

TEST_CASE("cast keeps its input's dtype unless it is given another of whole bytes") {
  CHECK(output_of("cast bf16:2x3.T") == "bf16[3,2]");
  CHECK(output_of("cast f8e4m3:4 dtype=f8e5m2") == "f8e5m2[4]");
  CHECK(output_of("cast bool:4 dtype=i8") == "i8[4]");
  CHECK(refusal("cast f32:4 dtype=i4") == Mentions{"dtype is i4, but must be f64"});
}

TEST_CASE("gemm broadcasts its batches, and names its sizes and its cost") {
  const Inferred inferred = infer("gemm bf16:2x1x5x7 bf16:3x7x11");
  CHECK(inferred.text() == "bf16[2,3,5,11]");
  CHECK(inferred.sizes == Sizes{6, 5, 11, 7});
  CHECK(inferred.flops == 2 * 6 * 5 * 11 * 7);
  CHECK(output_of("gemm f32:4x0 f32:0x3") == "f32[4,3]");
  CHECK(output_of("gemm f8e4m3:4x8 f8e5m2:8x3") == "bf16[4,3]");
  CHECK(output_of("gemm f16:4x8 f16:8x3 out_dtype=f32 c=f16:4x1 bias=f32:3") == "f32[4,3]");
}

TEST_CASE("gemm refuses each kind of mismatch by name") {
  CHECK(refusal("gemm f32:4x8 f32:9x3") == Mentions{"b must be [#..., k, n], which is [8,3]"});
  CHECK(refusal("gemm f32:8 f32:8x3") == Mentions{"at least 2 dimensions"});
  CHECK(refusal("gemm f32:2x4x8 f32:3x8x3") == Mentions{"batch dimensions do not broadcast"});
  CHECK(refusal("gemm f16:4x8 bf16:8x3") == Mentions{"must share one float dtype"});
  CHECK(refusal("gemm f16:4x8 f16:8x3 out_dtype=f8e4m3") == Mentions{"out_dtype is f8e4m3"});
  CHECK(refusal("gemm f16:4x8 f16:8x3 bias=f16:4") ==
        "b is f16[8,3] and bias is f16[4], but bias must broadcast to [..., m, n], which is [4,3]");
  CHECK(refusal("gemm f16:4x8 f16:8x3 c=f16:2x4x3") == Mentions{"c must broadcast"});
  CHECK(refusal("gemm f16:4x8 f16:8x3 c=bf16:4x3") == Mentions{"c must be f32, or have"});
  CHECK(refusal("gemm f8e4m3:4x8 f8e4m3:8x3 bias=f8e4m3:3") ==
        Mentions{"bias is f8e4m3[3], but must be f64"});
}

TEST_CASE("gemm's scales are f32, for fp8, and per tensor, row or column") {
  const std::string fp8 = "gemm f8e4m3:4x8 f8e4m3:8x3 ";
  for (const char* scale : {"a_scale=f32:scalar", "a_scale=f32:1x1x1", "a_scale=f32:4",
                            "a_scale=f32:4x1", "b_scale=f32:3", "b_scale=f32:1x3"}) {
    CHECK(refusal(fp8 + scale) == "");
  }
  CHECK(refusal(fp8 + "a_scale=f32:1x4") == Mentions{"the shape [4] or [4,1]"});
  CHECK(refusal(fp8 + "b_scale=f32:4") == Mentions{"the shape [3] or [1,3]"});
  CHECK(refusal(fp8 + "b_scale=f16:3") == Mentions{"must be f32"});
  CHECK(refusal("gemm f16:4x8 f16:8x3 a_scale=f32:1") == Mentions{"scales are for fp8"});
}

TEST_CASE("reduce drops or keeps its axis") {
  CHECK(output_of("reduce f32:2x3x4") == "f32[]");
  CHECK(output_of("reduce f32:2x3x4 keepdim=true") == "f32[1,1,1]");
  CHECK(output_of("reduce f32:2x3x4 axis=-2") == "f32[2,4]");
  CHECK(output_of("reduce f32:2x3x4 axis=0 keepdim=true") == "f32[1,3,4]");
  CHECK(output_of("reduce f32:scalar axis=-1 keepdim=true") == "f32[]");
  CHECK(infer("reduce f32:2x3x4 axis=1").sizes == Sizes{8, 3});
}

TEST_CASE("max and min need elements to choose from") {
  CHECK(refusal("reduce f32:3x0 kind=max axis=1") == Mentions{"x is f32[3,0]"});
  CHECK(refusal("reduce f32:3x0 kind=min") == Mentions{"no max or min"});
  CHECK(output_of("reduce f32:3x0 kind=max axis=0") == "f32[0]");
}

TEST_CASE("an axis out of range is refused with the shape") {
  CHECK(refusal("softmax f32:2x3 axis=2") ==
        "axis 2 is out of range: x is f32[2,3], whose axes are -2 to 1");
  CHECK(refusal("reduce f32:2x3 axis=-3") == Mentions{"x is f32[2,3]"});
}

TEST_CASE("softmax without an axis says that it needs one") {
  CHECK(refusal("softmax f32:2x3 axis=none") ==
        "it needs an axis: x is f32[2,3], whose axes are -2 to 1");
}

TEST_CASE("a norm's parameters have the row's length and dtype") {
  CHECK(infer("rms_norm f16:2x3x8 weight=f16:8").sizes == Sizes{6, 8});
  CHECK(refusal("rms_norm f16:2x8 weight=f16:1") ==
        Mentions{"weight must be [length], which is [8]"});
  CHECK(refusal("layer_norm f16:2x8 bias=f32:8") == Mentions{"bias is f32[8]"});
  CHECK(refusal("layer_norm f16:scalar") == Mentions{"at least 1 dimension"});
}

}  // namespace
}  // namespace aicf::test
