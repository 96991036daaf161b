#include <doctest/doctest.h>

#include <aicf/sdk/gemm.hpp>
#include <set>

#include "formats/tensor_spec.hpp"

using namespace aicf::sdk;

namespace {

/// A gemm call in f32 whose operands all start at one address. "" is an absent operand.
class GemmCall {
 public:
  GemmCall(std::initializer_list<std::string_view> inputs, std::string_view output) {
    for (const std::string_view input : inputs) add(input);
    add(output);
    raw_.num_inputs = inputs.size();
    raw_.inputs = pointers_;
    raw_.num_outputs = 1;
    raw_.outputs = pointers_ + inputs.size();
  }
  GemmCall(const GemmCall&) = delete;

  [[nodiscard]] Call call() const { return Call(raw_); }
  [[nodiscard]] Gemm gemm(int64_t group = 0) const { return Gemm(call(), group); }
  [[nodiscard]] int64_t offset(const Matrix& matrix, int64_t batch) const {
    return static_cast<float*>(matrix.data) - memory_ + batch * matrix.batch_stride;
  }

 private:
  void add(std::string_view layout) {
    const size_t i = count_++;
    if (layout.empty()) return;
    specs_[i] = aicf::formats::parse_tensor("f32:" + std::string(layout));
    tensors_[i] = describe(specs_[i], memory_, {});
    pointers_[i] = &tensors_[i];
  }

  alignas(AICF_MAX_ALIGNMENT) float memory_[4096] = {};
  aicf::formats::TensorSpec specs_[7];
  aicf::TensorDesc tensors_[7] = {};
  const aicf::TensorDesc* pointers_[7] = {};
  size_t count_ = 0;
  AicfCall raw_{};
};

/// Where a tensor's matrix starts for a batch of the output, by the rules of broadcasting alone.
int64_t broadcast_offset(const aicf::TensorDesc& tensor, const aicf::TensorDesc& out,
                         int64_t batch) {
  int64_t offset = 0;
  for (int from_end = 3; from_end <= tensor.ndim; ++from_end) {
    const int64_t length = out.shape[out.ndim - from_end];
    const int own = tensor.ndim - from_end;
    if (tensor.shape[own] != 1) offset += batch % length * tensor.stride[own];
    batch /= length;
  }
  return offset;
}

/// Whether groups and batches together visit each product of the call exactly once.
bool covers_every_product(const GemmCall& call, int64_t products) {
  std::multiset<std::array<int64_t, 3>> expected;
  std::multiset<std::array<int64_t, 3>> found;
  const aicf::TensorDesc& out = call.call().output();
  for (int64_t batch = 0; batch < products; ++batch) {
    expected.insert({broadcast_offset(call.call().input(0), out, batch),
                     broadcast_offset(call.call().input(1), out, batch),
                     broadcast_offset(out, out, batch)});
  }
  for (int64_t group = 0; group < call.gemm().groups; ++group) {
    const Gemm gemm = call.gemm(group);
    CHECK(call.offset(gemm.a, 0) * sizeof(float) % gemm.a.alignment == 0);
    for (int64_t batch = 0; batch < gemm.batches; ++batch) {
      found.insert(
          {call.offset(gemm.a, batch), call.offset(gemm.b, batch), call.offset(gemm.out, batch)});
    }
  }
  return found == expected;
}

}  // namespace

TEST_CASE("a linear layer has its sizes, layouts and a bias that broadcasts over rows") {
  const GemmCall call({"3x8", "5x8.T", "", "5"}, "3x5");
  const Gemm gemm = call.gemm();
  CHECK(std::array{gemm.m, gemm.n, gemm.k, gemm.batches} == std::array<int64_t, 4>{3, 5, 8, 1});
  CHECK(gemm.a.rows_aligned_to(32));
  CHECK_FALSE(gemm.a.rows_aligned_to(64));
  CHECK_FALSE(gemm.b.row_major());
  CHECK(gemm.b.transposed().rows_aligned_to(16));
  CHECK_FALSE(gemm.reads_c());
  CHECK((gemm.bias.rows == 3 && gemm.bias.row_stride == 0 && gemm.bias.column_stride == 1));
  CHECK(gemm.attr.alpha == 1);
}

TEST_CASE("scales are per tensor, or run along the rows of a and the columns of b") {
  for (const char* rows : {"3", "3x1"}) {
    const Gemm gemm = GemmCall({"3x8", "8x5", "", "", rows, "1x5"}, "3x5").gemm();
    CHECK((gemm.a_scale.row_stride == 1 && gemm.a_scale.column_stride == 0));
    CHECK((gemm.b_scale.row_stride == 0 && gemm.b_scale.column_stride == 1));
  }
  const Gemm gemm = GemmCall({"3x8", "8x5", "", "", "scalar"}, "3x5").gemm();
  CHECK((gemm.a_scale.present() && gemm.a_scale.row_stride == 0));
  CHECK_FALSE(gemm.b_scale.present());
}

TEST_CASE("batches and groups cover each product once, however the operands broadcast") {
  for (const char* a : {"2x3x4x1x3", "3x1x1x3", "2x1x4x1x3", "1x3", "2x3x4x1x3@3,24,6,1,1"}) {
    for (const char* b : {"2x3x4x3x2", "4x3x2", "2x1x1x3x2", "3x2"}) {
      CAPTURE(std::string(a) + " " + b);
      CHECK(covers_every_product(GemmCall({a, b}, "2x3x4x1x2"), 24));
    }
  }
  CHECK(GemmCall({"2x3x4x1x3", "3x2"}, "2x3x4x1x2").gemm().batches == 24);
}

TEST_CASE("batches fold into rows only when they share b and their rows are evenly spaced") {
  const auto folded_rows = [](const GemmCall& call) {
    Gemm gemm = call.gemm();
    gemm.fold_batches_into_rows();
    CHECK(gemm.m * gemm.batches == element_count(call.call().output()) / gemm.n);
    CHECK((gemm.a.rows == gemm.m && gemm.a.row_stride == 8));
    return gemm.m;
  };
  CHECK(folded_rows({{"4x3x8", "8x5", "", "5"}, "4x3x5"}) == 12);
  CHECK(folded_rows({{"4x1x8", "8x5"}, "4x1x5"}) == 4);
  CHECK(folded_rows({{"4x3x8", "4x8x5"}, "4x3x5"}) == 3);
  CHECK(folded_rows({{"4x3x8@32,8,1", "8x5"}, "4x3x5"}) == 3);
  CHECK(folded_rows({{"4x3x8", "8x5", "3x5"}, "4x3x5"}) == 3);
}
