#include <aicf/base/dtype_spelling.hpp>

#include "formats/names.hpp"
#include "formats/op_names.hpp"
#include "formats/tensor_spec.hpp"
#include "support/messages.hpp"

using namespace aicf::formats;
using aicf::test::Mentions;
using aicf::test::refusal_of;
using Lengths = std::vector<int64_t>;

namespace {

std::string tensor_refusal(const std::string& text) {
  return refusal_of([&] { parse_tensor(text); });
}

std::string ones(size_t rank) {
  std::string text = "f32:1";
  for (size_t i = 1; i < rank; ++i) text += "x1";
  return text;
}

}  // namespace

TEST_CASE("a dtype and a shape make a dense tensor") {
  CHECK(parse_tensor("bf16:2x3x4") ==
        TensorSpec{.dtype = AICF_BF16, .shape = {2, 3, 4}, .strides = {12, 4, 1}});
  CHECK(parse_tensor("f32:scalar") == TensorSpec{.dtype = AICF_F32});
  CHECK(parse_tensor("f32:0x3").shape == Lengths{0, 3});
}

TEST_CASE("a dtype is spelt as in PyTorch or NumPy, in any case, and printed as aicf's") {
  const std::pair<const char*, const char*> spellings[] = {
      {"bfloat16", "bf16"},    {"BF16", "bf16"},  {"torch.bfloat16", "bf16"},
      {"fp16", "f16"},         {"Half", "f16"},   {"np.float32", "f32"},
      {"torch.float", "f32"},  {"double", "f64"}, {"float8_e4m3fn", "f8e4m3"},
      {"F8_E5M2", "f8e5m2"},   {"long", "i64"},   {"torch.int", "i32"},
      {"numpy.bool_", "bool"}, {"uint8", "u8"},   {"INT4", "i4"}};
  for (const auto& [typed, own] : spellings) {
    CHECK(to_string(parse_tensor(typed + std::string(":4"))) == own + std::string(":4"));
    CHECK(to_string(parse_tensor(typed + std::string(":a.npy"))) == own + std::string(":a.npy"));
  }
}

TEST_CASE("a spelling that names no one dtype is refused with the reason") {
  CHECK(tensor_refusal("float:4") == Mentions{"32 bits in PyTorch and 64 in NumPy; write f32 or"});
  CHECK(tensor_refusal("INT:4") == Mentions{"write i32 or i64"});
  CHECK(tensor_refusal("fp8:4") == Mentions{"write f8e4m3 or f8e5m2"});
  CHECK(tensor_refusal("f8:4") == Mentions{"counts bytes in NumPy"});
  CHECK(tensor_refusal("torch.float8_e4m3fnuz:4") == Mentions{"another range"});
  CHECK(tensor_refusal("float:a.npy") == Mentions{"write f32 or f64"});
}

TEST_CASE("a signature's dtypes get aicf's names, and its own names stay") {
  using aicf::base::with_own_dtype_names;
  CHECK(with_own_dtype_names("x: T[n], m?: FP16|torch.bool[n], to: dtype = bfloat16 -> y: long[n];"
                             "T: float|int32; T == int32 || m else \"not int32\"") ==
        "x: T[n], m?: f16|bool[n], to: dtype = bf16 -> y: i64[n];"
        "T: float|i32; T == i32 || m else \"not int32\"");
  for (const char* text : {"x: T[2 * half], k: int = 1 -> y: T[half]; flops = half",
                           "x: T[n], mode: fp16|short|tf32 = fp16 -> double: T[n]",
                           "single?: Half[n] -> y: Half[n]; Half: f16; long = n; long > single"}) {
    CHECK(with_own_dtype_names(text) == text);
  }
}

TEST_CASE("a shape is typed in any of the usual ways, or as messages show it") {
  for (const char* text : {"f32:4X6", "f32:4,6", "f32[4,6]", "f32[4, 6]", "f32:[4,6]", "f32[4x6]",
                           "f32:(4, 6)", "f32: 4 x 6"}) {
    CHECK(to_string(parse_tensor(text)) == "f32:4x6");
  }
  CHECK(to_string(parse_tensor("f32[]")) == "f32:scalar");
  CHECK(to_string(parse_tensor("f32:(4,)")) == "f32:4");
  CHECK(to_string(parse_tensor("c=i32[4,6]@8,1+1.T~5")) == "c=i32:6x4@1,8+1~5");
  CHECK(tensor_refusal("f32:4,096") == Mentions{"write thousands without one"});
}

TEST_CASE("a tensor of a .safetensors file goes by its name") {
  CHECK(parse_tensor(R"(b=u4:C:\m.safetensors:h.0/kernel:0.T)") ==
        TensorSpec{.name = "b",
                   .dtype = AICF_U4,
                   .path = R"(C:\m.safetensors)",
                   .name_in_file = "h.0/kernel:0",
                   .transpose_file = true});
  for (const char* text : {"m.safetensors", "M.SafeTensors.T", "m.safetensors:a.npy"}) {
    CHECK(to_string(parse_tensor(text)) == text);
  }
}

TEST_CASE("another library's name for an op leads to aicf's") {
  const std::vector<std::string> ops{"attention", "gemm", "mul"};
  for (const char* name : {"matmul", "Linear", "torch.bmm", "gem"}) {
    CHECK(op_suggestion(name, ops) == "; did you mean 'gemm'?");
  }
  CHECK(op_suggestion("sdpa", ops) == "; did you mean 'attention'?");
  CHECK(op_suggestion("astype", ops) == "; the choices are attention, gemm, mul");
}

TEST_CASE(".T swaps the last two dimensions and moves no data") {
  const TensorSpec spec = parse_tensor("f32:5x6144x4096.T");
  CHECK(spec.shape == Lengths{5, 4096, 6144});
  CHECK(spec.strides == Lengths{6144 * 4096, 1, 4096});
}

TEST_CASE("the long form gives a name, strides, an offset and a format") {
  CHECK(parse_tensor("out=f16:4x6@-8,0+3%2") == TensorSpec{.name = "out",
                                                           .dtype = AICF_F16,
                                                           .shape = {4, 6},
                                                           .strides = {-8, 0},
                                                           .offset = 3,
                                                           .format = 2});
}

TEST_CASE("a file may have a name, a type for its bits, and any characters in its path") {
  CHECK(parse_tensor("bias=bf16:w.npy.T") ==
        TensorSpec{.name = "bias", .dtype = AICF_BF16, .path = "w.npy", .transpose_file = true});
  for (const char* path : {"./lr=1/a@b+c.npy", R"(C:\data\a.npy)", "größe 1.npy", "@a.npy"}) {
    CHECK(parse_tensor(path) == TensorSpec{.path = path});
  }
  CHECK(to_string(TensorSpec{.path = "a=b.npy"}) == "./a=b.npy");
  CHECK(to_string(TensorSpec{.path = "f32:b.npy"}) == "./f32:b.npy");
}

TEST_CASE("printing gives the shortest form that reads back the same") {
  for (const char* text : {"f32:3", "f64:scalar+1", "bf16:2x8x4.T", "f16:4x6@8,1+1", "u8:3@-1",
                           "i4:8x2+2%7.T", "out=@a", "c=f8e4m3:x.npy.T"}) {
    CHECK(to_string(parse_tensor(text)) == text);
  }
  CHECK(to_string(parse_tensor("f32:4x6@6,1+0")) == "f32:4x6");
  CHECK(to_string(parse_tensor("f32:4x6@1,4")) == "f32:6x4.T");
}

TEST_CASE("bad syntax is refused with the operand and the cause") {
  CHECK(tensor_refusal("bf61:4") == "operand 'bf61:4': unknown dtype 'bf61'; did you mean 'bf16'?");
  CHECK(tensor_refusal("4x4") == Mentions{"expected DTYPE:SHAPE"});
  CHECK(tensor_refusal("") == Mentions{"expected DTYPE:SHAPE"});
  for (const char* text :
       {"f32:", "f32:4x", "f32:4,4x4", "f32[4", "f32[,]", "f32:4.5", "f32:4x4.t", "f32:4x4.T.T"}) {
    CHECK(tensor_refusal(text) == Mentions{"expected a shape such as 16x4096"});
  }
  CHECK(tensor_refusal("f32:-4") == Mentions{"the length -4 is negative"});
  CHECK(tensor_refusal("f32:4+-1") == Mentions{"the offset -1 is negative"});
  CHECK(tensor_refusal("i4:4+1") == Mentions{"in the middle of a byte"});
  CHECK(tensor_refusal("f32:4.T") == Mentions{".T needs two dimensions"});
  CHECK(tensor_refusal("f32:4x4@1") == Mentions{"2 dimensions but 1 strides"});
  CHECK(tensor_refusal("f32:4%4294967296") == Mentions{"out of range"});
}

TEST_CASE("rank is limited to 64") {
  CHECK(parse_tensor(ones(64)).shape.size() == 64);
  CHECK(tensor_refusal(ones(65)) == Mentions{"its rank is 65, and the limit is 64"});
  CHECK(tensor_refusal(ones(100000)).size() < 300);
}

TEST_CASE("a size that overflows is refused, however it comes about") {
  CHECK(parse_tensor("u8:9223372036854775807").shape[0] == INT64_MAX);
  CHECK(tensor_refusal("f32:99999999999999999999") == Mentions{"out of range"});
  for (const char* text :
       {"f32:4294967296x4294967296", "f32:2305843009213693952", "f32:4294967296x4294967296@0,0",
        "f32:0x4294967296x4294967296", "f32:3@4611686018427387904", "u8:2@-9223372036854775808",
        "f32:1+9223372036854775807", "u8:2x2@9223372036854775000,-9223372036854775000"}) {
    CHECK(tensor_refusal(text) == Mentions{"overflows"});
  }
}

TEST_CASE("storage holds every element, and keeps the origin's alignment") {
  const auto storage = [](const char* text) {
    const Storage found = storage_of(parse_tensor(text));
    return std::vector{found.bytes, found.origin};
  };
  using Bytes = std::vector<uint64_t>;
  CHECK(storage("f32:4x6") == Bytes{96, 0});
  CHECK(storage("f32:4x6@8,1+1") == Bytes{124, 4});
  CHECK(storage("f32:4x6@0,1") == Bytes{24, 0});
  CHECK(storage("f32:4@-1") == Bytes{260, 256});
  CHECK(storage("f32:4@-1+3") == Bytes{16, 12});
  CHECK(storage("f32:0x6") == Bytes{0, 0});
  CHECK(storage("f64:scalar") == Bytes{8, 0});
  CHECK(storage("i4:5") == Bytes{3, 0});
}

TEST_CASE("a descriptor has the alignment and contiguity of its spec, and gives the spec back") {
  const TensorSpec padded = parse_tensor("bf16:4x6@8,1+4");
  const aicf::TensorDesc tensor = describe(padded, nullptr, {});
  CHECK(tensor.alignment == 8);
  CHECK(tensor.contiguous == 0);
  CHECK(spec_of(tensor) == padded);

  const TensorSpec row = parse_tensor("f32:1x6@99,1+64");
  CHECK(describe(row, nullptr, {}).alignment == 256);
  CHECK(describe(row, nullptr, {}).contiguous == 1);
  CHECK(to_string(spec_of(describe(row, nullptr, {}))) == "f32:1x6");
  CHECK(describe(TensorSpec{.dtype = AICF_F32}, nullptr, {}).shape != nullptr);
}

TEST_CASE("a glob matches whole names, in polynomial time") {
  CHECK(glob_matches("tensor_core/*", "tensor_core/wgmma"));
  CHECK(glob_matches("*gemm*", "naive/gemm"));
  CHECK(glob_matches("cpu/ad?", "cpu/add"));
  CHECK(glob_matches("*", ""));
  CHECK_FALSE(glob_matches("cpu", "cpu/add"));
  CHECK_FALSE(glob_matches("cpu/add?", "cpu/add"));
  CHECK_FALSE(glob_matches("*a*a*a*a*a*a*a*a*a*a*a*a*a*a*a*a*b", std::string(200, 'a')));
}

TEST_CASE("a suggestion is the nearest name, or the choices when none is near") {
  const std::vector<std::string> names{"enabled", "priority"};
  CHECK(aicf::base::suggestion("enbaled", names) == "; did you mean 'enabled'?");
  CHECK(aicf::base::suggestion("PRIORITY", names) == "; did you mean 'priority'?");
  CHECK(aicf::base::suggestion("xyz", names) == "; the choices are enabled, priority");
  CHECK(aicf::base::suggestion("xyz", {}).empty());
}

TEST_CASE("quoted text cannot drive a terminal") {
  CHECK(aicf::base::quote("a\x1b[2J\n") == R"('a\x1b[2J\x0a')");
}
