// What every variant of every op must get right, on any device.
#include <doctest/doctest.h>

#include <cmath>

#include "ops/builtin.hpp"
#include "plugins/runner.hpp"

namespace aicf::test {
namespace {

const std::vector<std::string> kFloats{"f64", "f32", "f16", "bf16"};

/// Every op but gemm, with X for its input.
const std::vector<std::string> kOpsOnX{"add X X",
                                       "sub X X",
                                       "mul X X",
                                       "relu X",
                                       "silu X",
                                       "gelu X",
                                       "gelu X approximate=tanh",
                                       "cast X dtype=f16",
                                       "cast X dtype=f32",
                                       "reduce X",
                                       "reduce X axis=0 kind=mean",
                                       "reduce X axis=-1",
                                       "softmax X",
                                       "softmax X axis=0",
                                       "rms_norm X",
                                       "layer_norm X"};

std::string with(std::string line, char placeholder, const std::string& text) {
  for (size_t at = 0; (at = line.find(placeholder, at)) != std::string::npos; at += text.size()) {
    line.replace(at, 1, text);
  }
  return line;
}

void check_ops_on(const std::string& x) {
  for (const std::string& line : kOpsOnX) check_variants(with(line, 'X', x));
}

/// Checks each line once for each float dtype, which stands in it as D.
void check_in_all_floats(std::initializer_list<const char*> lines) {
  for (const char* line : lines) {
    for (const std::string& dtype : kFloats) check_variants(with(line, 'D', dtype));
  }
}

TEST_CASE("every op's samples give the reference's values") {
  for (const AicfOpDesc* op : ops::builtin_ops()) {
    for (const char* sample : std::span(op->samples, op->num_samples)) {
      const std::string line = op->name + (" " + std::string(sample));
      if (line.find("allow_tf32") != std::string::npos) continue;
      check_variants(Problem(line).poison_unread());
    }
  }
}

TEST_CASE("empty tensors are valid") {
  for (const char* x : {"f32:0", "bf16:0x8", "f16:8x0", "f32:3x0x5"}) check_ops_on(x);
  check_in_all_floats({"gemm D:0x8 D:8x8", "gemm D:8x8 D:8x0", "gemm D:0x8x8 D:8x8"});
  check_variants_give(Problem("reduce bf16:0x16 axis=0"), {0});
  check_variants_give(Problem("reduce f32:4x0 axis=1 kind=mean"), {kNan});
}

TEST_CASE("scalars are valid") {
  for (const std::string& line : kOpsOnX) {
    if (line.find("norm") == std::string::npos) check_variants(with(line, 'X', "f32:scalar"));
  }
}

TEST_CASE("with k = 0 the product is zero, and the epilogue still applies") {
  for (const std::string& dtype : kFloats) {
    check_variants_give(Problem(with("gemm D:16x0 D:0x24", 'D', dtype)), {0});
    Problem problem(
        with("gemm D:2x16x0 D:0x8 c=D:16x8 bias=D:8 beta=2 activation=relu", 'D', dtype));
    check_variants_give(problem.set("c", {1, -3}).set("bias", {0.5}), {2.5, 0});
  }
}

TEST_CASE("views that start one element in, and rows of 46, are right") {
  for (const char* x : {"bf16:24x46", "bf16:16x64+1", "f32:4099+1", "f16:9x46+3"}) check_ops_on(x);
  check_in_all_floats({"gemm D:40x46 D:46x46",
                       "gemm D:64x64+1 D:64x64+1.T bias=D:64+1 out=D:64x64+1",
                       "layer_norm D:5x46 weight=D:46+1 bias=D:46+3 out=D:5x46+1"});
}

TEST_CASE("zero, negative, padded and transposed strides are right") {
  for (const char* x : {"f32:9x40@0,1", "bf16:9x40@1,0", "f16:9x40@-40,1", "f32:9x40@40,-1",
                        "bf16:9x40@56,1", "f64:9x40@-130,3", "bf16:72x40.T", "f32:3x4x5@1,-40,7"}) {
    check_ops_on(x);
  }
  check_in_all_floats({"gemm D:33x40@0,1 D:40x24@1,0", "gemm D:33x40@-40,1 D:40x24@24,-1",
                       "gemm D:32x40@48,1 D:40x24@1,56 c=D:32x24@-1,40 bias=D:24@-2",
                       "rms_norm D:4x40 weight=D:40@-1",
                       "layer_norm D:4x40 weight=D:40@0 bias=D:40@2"});
}

TEST_CASE("outputs may have any layout") {
  check_in_all_floats({"add D:9x40 D:40 out=D:40x9.T", "cast D:9x40 out=D:9x40@-90,2",
                       "gemm D:32x16 D:16x24 bias=D:24 out=D:24x32.T",
                       "gemm D:9x16 D:16x24 out=D:9x24@-64,2", "softmax D:9x40 out=D:40x9.T",
                       "reduce D:3x9x40 axis=1 out=D:40x3.T", "rms_norm D:9x40 out=D:9x40@48,-1"});
}

TEST_CASE("ranks that do not merge are right") {
  check_ops_on("f32:2x2x2x2x2x2x2x2x2x3@1,3,9,27,81,243,729,2187,6561,19683");
  check_variants("gemm f32:2x1x3x1x5x8 f32:1x2x1x2x8x4 c=f32:3x1x5x4");
}

TEST_CASE("ops run in place") {
  check_in_all_floats({"add D:9x1100 D:1100 out=@a", "mul D:3000 b=@a out=@a",
                       "sub D:40 D:9x40 out=@b", "gelu D:40x33.T out=@x", "softmax D:3x2500 out=@x",
                       "softmax D:30x8 axis=0 out=@x", "layer_norm D:3x2500 weight=D:2500 out=@x",
                       "rms_norm D:9x46 out=@x",
                       "gemm D:40x300 D:300x24 c=D:40x24 beta=0.5 out=@c"});
}

TEST_CASE("c is not read when beta is 0") {
  for (const std::string& dtype : kFloats) {
    for (const char* out : {"", " out=@c"}) {
      Problem problem(with("gemm D:64x32 D:32x64 c=D:64x64 beta=0", 'D', dtype) + out);
      check_variants_give(problem.set("a", {0.5}).set("b", {3}).set("c", {kNan, kInf}), {48});
    }
  }
}

TEST_CASE("NaN passes through relu, max and min") {
  for (const std::string& dtype : kFloats) {
    check_variants_give(Problem("relu " + dtype + ":300").set("x", {kNan, -1, 2}), {kNan, 0, 2});
    Problem gemm(with("gemm D:16x16 D:16x16 activation=relu", 'D', dtype));
    check_variants_give(gemm.set("a", {kNan}), {kNan});
    for (const int64_t place : {0, 777, 2999}) {
      for (const char* kind : {" kind=max", " kind=min"}) {
        const auto lone_nan = [&](int64_t i) {
          return i == place ? kNan : static_cast<double>(i % 5);
        };
        check_variants_give(Problem("reduce " + dtype + ":3000" + kind).fill("x", lone_nan),
                            {kNan});
        check_variants(Problem("reduce " + dtype + ":125x24 axis=0" + kind).fill("x", lone_nan));
      }
    }
  }
}

TEST_CASE("infinities, zeros and extreme magnitudes follow PyTorch") {
  const Values special{kInf,  -kInf, kNan, 0,    -0.0, 1e-40, -6e-8,
                       65504, -3e38, 100,  -100, 88.5, -88.5};
  for (const std::string& dtype : kFloats) {
    for (const std::string& line : kOpsOnX) {
      // One special value in each row and column, so that none hides another.
      Problem problem(with(line, 'X', dtype + ":13x13"));
      check_variants(problem.fill(problem.operands()[0]->spec.name, [&](int64_t i) {
        return i % 14 == 0 ? special[i / 14] : static_cast<double>(i % 7) - 3;
      }));
    }
  }
}

TEST_CASE("activations are accurate over their whole range") {
  for (const char* line : {"silu f32:40000", "gelu f32:40000", "gelu f32:40000 approximate=tanh"}) {
    check_variants(Problem(line).fill("x", [](int64_t i) {
      return (i % 2 == 0 ? 1 : -1) * std::exp2(static_cast<double>(i) / 2000 - 12);
    }));
  }
}

TEST_CASE("cast rounds to nearest even, and overflows as the dtype does") {
  const auto cast = [](const std::string& dtype, const Values& x, const Values& cast_x) {
    check_variants_give(Problem("cast f32:120 dtype=" + dtype).set("x", x), cast_x);
  };
  cast("f16", {2049, 2051, 65519, -65520, 0x1p-25, 0x1.1p-25},
       {2048, 2052, 65504, -kInf, 0, 0x1p-24});
  cast("bf16", {257, 259, 0x1.ffp127, kNan}, {256, 260, kInf, kNan});
  cast("f8e4m3", {17, 19, 464, 465, kInf, 0x1.8p-9}, {16, 20, 448, kNan, kNan, 0x1p-8});
  cast("f8e5m2", {9, 11, 61439, -61440}, {8, 12, 57344, -kInf});
}

TEST_CASE("cast truncates and saturates floats, wraps integers, and takes all but zero as true") {
  const auto cast = [](const std::string& from, const std::string& to, const Values& x,
                       const Values& cast_x) {
    Problem problem("cast " + from + ":120 dtype=" + to);
    check_variants_give(problem.set("x", x), cast_x);
    check_variants(problem);
  };
  cast("f32", "i8", {-2.9, 2.9, 128, -129, kNan, -kInf}, {-2, 2, 127, -128, 0, -128});
  cast("bf16", "u8", {-0.5, -1, 255, 256, kNan, kInf}, {0, 0, 255, 255, 0, 255});
  cast("f32", "i32", {0x1p31, 0x1p31 - 128, -0x1p31}, {0x1p31 - 1, 0x1p31 - 128, -0x1p31});
  cast("f64", "u64", {0x1p63, -1}, {0x1p63, 0});
  cast("i64", "i8", {200, -129, 0x1p40 + 5}, {-56, 127, 5});
  cast("i8", "u32", {-1, 7}, {0x1p32 - 1, 7});
  cast("i32", "f16", {2049, 2051, 65520, -3}, {2048, 2052, kInf, -3});
  cast("f16", "bool", {0, -0.0, 0x1p-24, kNan}, {0, 0, 1, 1});
  cast("i32", "bool", {256, 0}, {1, 0});
  cast("bool", "f8e4m3", {0, 1, 2}, {0, 1, 1});
  check_variants("cast i16:9x40.T out=i64:40x9@-20,2 dtype=i64");
  check_variants("cast u8:3x70001@0,1 dtype=bf16");
}

TEST_CASE("softmax gives 0 for -inf in part of a row, and NaN for -inf in all of it") {
  for (const std::string& dtype : kFloats) {
    for (const int64_t length : {8, 4096, 70000}) {
      Values x(2 * length, -kInf);
      Values softmax(length, 0);
      softmax.resize(2 * length, kNan);
      x[length - 1] = x[length - 3] = -7;
      softmax[length - 1] = softmax[length - 3] = 0.5;
      check_variants_give(Problem("softmax " + dtype + ":2x" + std::to_string(length)).set("x", x),
                          softmax);
    }
  }
}

TEST_CASE("norms stay accurate on rows with a large mean and a small spread") {
  for (const std::string shape : {"8x46", "4x768", "2x8192"}) {
    for (const char* op : {"layer_norm f32:", "rms_norm f32:"}) {
      Problem problem(op + shape);
      const Values noise = problem.get("x");
      check_variants(problem.fill("x", [&](int64_t i) { return 3000 + noise[i]; }));
    }
  }
  check_variants_give(Problem("layer_norm f16:3x512").set("x", {2047, 2045}), {1, -1});
}

TEST_CASE("more than 65,535 rows or batches are right") {
  for (const char* line :
       {"add bf16:66000x2@3,1 bf16:2", "gelu f32:66000x2@3,1", "cast f16:2x66000.T",
        "reduce f32:66000x2 axis=1", "reduce f32:66000x2x2 axis=1", "softmax bf16:66000x2",
        "rms_norm f32:66000x2", "layer_norm f16:66000x3", "gemm bf16:66000x1x8 bf16:66000x1x8.T",
        "gemm f32:66000x4 f32:4x2"}) {
    check_variants(line);
  }
}

TEST_CASE("f16 add is exact at every length") {
  for (const std::string length : {"1", "127", "1024", "100003", "1048576"}) {
    const Problem problem(with("add f16:N f16:N", 'N', length));
    Values sums = problem.get("a");
    const Values b = problem.get("b");
    for (size_t i = 0; i < sums.size(); ++i) sums[i] += b[i];
    check_variants_give(problem, sums);
  }
}

}  // namespace
}  // namespace aicf::test
