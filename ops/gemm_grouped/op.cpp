// gemm_grouped: each run of rows times the weight of its own expert.
#include <aicf/sdk/quantized_op.hpp>
#include <aicf/sdk/readers.hpp>

#include "ops/builtin.hpp"
#include "ops/gemm_quantized/product.hpp"

namespace aicf::ops::gemm_grouped {
namespace {

using sdk::Call;

constexpr const char* kSignature = R"(
  a: A[m, k], weight: W[e, n, k], ends: i32[e] index,
  scales?: S[e, ceil_div(n, group_rows), ceil_div(k, group)],
  zeros?: u8[e, ceil_div(n, group_rows), ceil_div(k, group)] filled,
  a_scales?: f32[m, ceil_div(k, group)], bias?: B[e, n] broadcast,
  group: int = 128, group_rows: int = 1, activation: none|relu|gelu|gelu_tanh|silu = none,
  out_dtype: dtype = none
  -> out: O[m, n];
  A: float|f8e4m3; W: float|u4|f8e4m3; out_dtype: float;
  O = out_dtype ? out_dtype : A == f8e4m3 ? bf16 : A;
  quantized = W == u4 || W == f8e4m3;
  group > 0; group_rows > 0;
  quantized || W == A else "a float weight must have the dtype of a";
  scales == quantized else "scales must be given just when the weight is u4 or f8e4m3";
  quantized || !zeros else "zeros are for a weight in u4 or f8e4m3";
  a_scales == (A == f8e4m3) else "a_scales must be given just when a is f8e4m3";
  !bias || B == O || B == A || B == f32 else "bias must be f32, or have the dtype of a or the output";
  sizes(m, e, n, k); varying(m); flops = 2 * m * n * k)";

int64_t rows_of(const Call& call) { return call.input(AICF_GEMM_GROUPED_A).shape[0]; }
int64_t experts_of(const Call& call) { return call.input(AICF_GEMM_GROUPED_WEIGHT).shape[0]; }

std::vector<int64_t> ends_of(const Call& call) {
  std::vector<int64_t> ends;
  for (int64_t expert = 0, last = 0; expert < experts_of(call); ++expert) {
    const auto end = static_cast<int64_t>(sdk::load(call.input(AICF_GEMM_GROUPED_ENDS), expert));
    if (end < last || end > rows_of(call)) {
      base::reject("element ", expert, " of ends is ", end, ", but must be from ", last, " to ",
                   rows_of(call));
    }
    ends.push_back(last = end);
  }
  return ends;
}

/// The parts of a tensor along its first dimension, unless they are one and the same.
void poison(const TensorDesc* tensor, int64_t first, int64_t end) {
  if (tensor == nullptr || first == end || tensor->dtype == AICF_U4 || tensor->stride[0] == 0)
    return;
  const int64_t part = sdk::element_count(*tensor) / tensor->shape[0];
  for (int64_t i = first * part; i < end * part; ++i) sdk::store(*tensor, i, NAN);
}

struct GemmGrouped {
  void reference(const Call& call, const sdk::Reference& query) const {
    const auto attr = call.attr<AicfGemmGroupedAttr>(AICF_GEMM_GROUPED_ATTR_INIT);
    gemm_quantized::Product product({.a = &call.input(AICF_GEMM_GROUPED_A),
                                     .weight = &call.input(AICF_GEMM_GROUPED_WEIGHT),
                                     .scales = call.optional_input(AICF_GEMM_GROUPED_SCALES),
                                     .zeros = call.optional_input(AICF_GEMM_GROUPED_ZEROS),
                                     .a_scales = call.optional_input(AICF_GEMM_GROUPED_A_SCALES),
                                     .group = attr.group,
                                     .group_rows = attr.group_rows},
                                    query.precision());
    const std::vector<int64_t> ends = ends_of(call);
    const int64_t n = call.output().shape[1];
    const std::array biases{experts_of(call), n};
    std::optional<sdk::ElementReader> read_bias;
    if (const auto* bias = call.optional_input(AICF_GEMM_GROUPED_BIAS))
      read_bias.emplace(*bias, biases);
    query.answer([&](int64_t index) -> sdk::Expected {
      const int64_t expert = std::ranges::upper_bound(ends, index / n) - ends.begin();
      if (expert == std::ssize(ends)) return {0, 0};
      const double bias = read_bias ? (*read_bias)(expert * n + index % n) : 0;
      const std::span addends(&bias, read_bias ? 1 : 0);
      return gemm::activated(product.arithmetic(), attr.activation,
                             product.at(index / n, expert, index % n, addends),
                             call.output().dtype);
    });
  }

  /// For timing, the rows are spread evenly. Otherwise some experts are empty, one may take all,
  /// and some rows may be left over.
  void fill(const Call& call, uint32_t input, uint64_t seed) const {
    if (input == AICF_GEMM_GROUPED_ZEROS) return sdk::fill_zeros(call.input(input), seed);
    sdk::Random random(seed);
    const int64_t experts = experts_of(call);
    const int64_t rows = std::min<int64_t>(rows_of(call), INT32_MAX);
    const bool typical = sdk::wants_typical_data(call);
    const int64_t used = typical || !random.one_in(4) ? rows : random.between(rows / 2, rows);
    std::vector<double> shares(static_cast<size_t>(experts), 1);
    if (!typical && experts != 0) {
      const bool to_one = random.one_in(8);
      for (double& share : shares) share = to_one || random.one_in(3) ? 0 : random.fraction();
      random.pick(shares) += 0.5;
    }
    std::partial_sum(shares.begin(), shares.end(), shares.begin());
    for (int64_t expert = 0; expert < experts; ++expert) {
      sdk::store(call.input(input), expert,
                 std::round(shares[expert] / shares.back() * static_cast<double>(used)));
    }
  }

  void poison_unread(const Call& call) const {
    int64_t begin = 0;
    int64_t expert = 0;
    for (const int64_t end : ends_of(call)) {
      for (const uint32_t input : {AICF_GEMM_GROUPED_WEIGHT, AICF_GEMM_GROUPED_SCALES}) {
        if (end == begin) poison(call.optional_input(input), expert, expert + 1);
      }
      begin = end;
      ++expert;
    }
    poison(&call.input(AICF_GEMM_GROUPED_A), begin, rows_of(call));
  }

  void cost(const Call& call, sdk::Inference& result) const {
    int64_t rows = experts_of(call) == 0 ? 0 : rows_of(call);
    int64_t busy_experts = std::min(experts_of(call), rows);
    if (sdk::input_with_data(call, AICF_GEMM_GROUPED_ENDS) != nullptr) {
      rows = busy_experts = 0;
      for (const int64_t end : ends_of(call)) busy_experts += std::exchange(rows, end) != end;
    }
    const auto bytes = [](const TensorDesc* tensor, int64_t parts) {
      if (tensor == nullptr || parts == 0) return 0.0;
      const int64_t elements = sdk::element_count(*tensor) / tensor->shape[0] * parts;
      return static_cast<double>(elements) * sdk::dtype_bits(tensor->dtype) / 8;
    };
    double total = bytes(&call.output(), rows_of(call));
    for (const uint32_t input : {AICF_GEMM_GROUPED_A, AICF_GEMM_GROUPED_A_SCALES}) {
      total += bytes(call.optional_input(input), rows);
    }
    for (const uint32_t input :
         {AICF_GEMM_GROUPED_WEIGHT, AICF_GEMM_GROUPED_SCALES, AICF_GEMM_GROUPED_ZEROS}) {
      total += bytes(call.optional_input(input), busy_experts);
    }
    const int64_t* shape = call.input(AICF_GEMM_GROUPED_WEIGHT).shape;
    result.set_flops(2, {rows, shape[1], shape[2]});
    result.set_bytes(total, {});
  }
};

}  // namespace

void add_ops(OpList& ops) {
  ops.push_back(sdk::make_op(
      GemmGrouped{},
      {.name = "gemm_grouped",
       .description = "activation(a @ weight[i].T + bias[i]) on the rows of each expert i",
       .signature = kSignature,
       .formats = {sdk::tiled_format(AICF_GEMM_GROUPED_WEIGHT)},
       .samples = {
           "bf16:70x64 bf16:4x48x64 i32:4",
           "f16:9x128 f16:16x24x128 i32:16 bias=f16:16x24 activation=silu",
           "f32:33x46 f32:3x46x17.T i32:3 bias=f32:17",
           "f64:20x30 f64:5x7x30 i32:5 out_dtype=f32",
           "bf16:40x200 u4:4x32x200 i32:4 scales=bf16:4x32x4 zeros=u8:4x32x4 group=64",
           "f16:12x256 u4:3x40x256%1 i32:3 scales=f16:3x40x2",
           "bf16:18x256 f8e4m3:3x136x256 i32:3 scales=f32:3x2x2 group_rows=128",
           "f8e4m3:24x272 f8e4m3:3x48x272 i32:3 scales=f32:3x1x3 a_scales=f32:24x3 group_rows=128",
       }}));
}

}  // namespace aicf::ops::gemm_grouped
