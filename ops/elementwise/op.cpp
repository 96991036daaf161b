// add, sub, mul, relu, silu, gelu and cast.
#include <aicf/sdk/arithmetic.hpp>
#include <aicf/sdk/readers.hpp>
#include <algorithm>
#include <cmath>

#include "ops/builtin.hpp"

namespace aicf::ops::elementwise {
namespace {

using sdk::Call;

constexpr AicfGeluAttr kGeluDefaults = AICF_GELU_ATTR_INIT;

#define AICF_ELEMENTS "elements = count(...); sizes(elements); varying(elements)"

constexpr const char* kBinary =
    "a: T[#...] alias, b: T[#...] alias -> out: T[...]; " AICF_ELEMENTS "; flops = elements";
constexpr const char* kRelu = "x: T[...] alias -> out: T[...]; " AICF_ELEMENTS "; flops = elements";
constexpr const char* kSilu =
    "x: T[...] alias -> out: T[...]; " AICF_ELEMENTS "; flops = 8 * elements";
constexpr const char* kGelu =
    "x: T[...] alias, approximate: none|tanh = none -> out: T[...]; " AICF_ELEMENTS
    "; flops = 8 * elements";
constexpr const char* kCast =
    "x: T[...], dtype: dtype = none -> out: O[...]; "
    "T: float|fp8|i64|i32|i16|i8|u64|u32|u16|u8|bool; "
    "dtype: float|fp8|i64|i32|i16|i8|u64|u32|u16|u8|bool; O = dtype ? dtype : T; " AICF_ELEMENTS;

/// Answers with `expected_of(x)` for the one input, as the kernel holds it.
template <class Function>
void answer_unary(const Call& call, const sdk::Reference& query, Function expected_of) {
  const TensorDesc& x = call.input(0);
  const sdk::Arithmetic arithmetic = sdk::Arithmetic::of(query.precision(), x.dtype);
  sdk::ElementReader read(x, sdk::shape_of(x));
  query.answer([&](int64_t index) {
    return expected_of(arithmetic, arithmetic.input(read(index), x.dtype));
  });
}

struct Binary {
  enum class Kind { kAdd, kSub, kMul } kind;

  /// One operation rounds the same by way of any format that has over twice the bits. So f32
  /// arithmetic on f16 and bf16 is exact, and so is this reference for f32.
  void reference(const Call& call, const sdk::Reference& query) const {
    const AicfDtype dtype = call.input(0).dtype;
    const sdk::Arithmetic arithmetic = sdk::Arithmetic::of(query.precision(), dtype);
    sdk::ElementReader read_a(call.input(0), sdk::shape_of(call.output()));
    sdk::ElementReader read_b(call.input(1), sdk::shape_of(call.output()));
    query.answer([&](int64_t index) -> sdk::Expected {
      const sdk::Expected a = arithmetic.input(read_a(index), dtype);
      const sdk::Expected b =
          arithmetic.input(kind == Kind::kSub ? -read_b(index) : read_b(index), dtype);
      if (a.error_bound == 0 && b.error_bound == 0) {
        return {kind == Kind::kMul ? a.value * b.value : a.value + b.value, 0};
      }
      return kind == Kind::kMul ? arithmetic.multiply(a, b) : arithmetic.add(a, b);
    });
  }
};

struct Activation {
  AicfActivation kind;

  void reference(const Call& call, const sdk::Reference& query) const {
    const AicfActivation chosen =
        kind == AICF_ACTIVATION_GELU ? sdk::gelu_activation(call.attr(kGeluDefaults)) : kind;
    answer_unary(call, query, [&](const sdk::Arithmetic& arithmetic, sdk::Expected x) {
      return arithmetic.activate(chosen, x);
    });
  }
};

bool is_integer(AicfDtype dtype) { return dtype >= AICF_I64 && dtype <= AICF_U8; }

/// The number that an integer's low bits stand for in another integer dtype. It reads them itself,
/// since a double drops them beyond 2^53.
double wrapped(const TensorDesc& x, int64_t index, AicfDtype dtype) {
  const int64_t offset = sdk::offset_of(x, sdk::shape_of(x), index);
  uint64_t bits = 0;
  sdk::visit_dtype(x.dtype, [&]<class T>(T) {
    if constexpr (std::is_integral_v<T>) bits += static_cast<const T*>(x.data)[offset];
  });
  return sdk::load_element(dtype, &bits, 0);  // the low bytes come first
}

double saturated(double x, AicfDtype dtype) {
  const bool is_signed = base::is_signed_integer(dtype);
  const double end = std::ldexp(1, sdk::dtype_bits(dtype) - (is_signed ? 1 : 0));
  return std::isnan(x) ? 0 : std::clamp(std::trunc(x), is_signed ? -end : 0, end - 1);
}

struct Cast {
  void reference(const Call& call, const sdk::Reference& query) const {
    const TensorDesc& input = call.input(0);
    const AicfDtype from = input.dtype;
    const AicfDtype to = call.output().dtype;
    const sdk::Arithmetic arithmetic = sdk::Arithmetic::of(query.precision(), from);
    sdk::ElementReader read(input, sdk::shape_of(input));
    query.answer([&](int64_t index) -> sdk::Expected {
      const double value = read(index);
      if (from == AICF_BOOL || to == AICF_BOOL) return {value != 0 ? 1.0 : 0.0, 0};
      if (is_integer(to)) {
        return {is_integer(from) ? wrapped(input, index, to) : saturated(value, to), 0};
      }
      // A double has already rounded an integer beyond 2^53.
      const double slack = std::abs(value) >= 0x1p53 ? std::abs(value) * 0x1p-52 : 0;
      sdk::Expected x =
          is_integer(from) ? sdk::Expected{value, slack} : arithmetic.input(value, from);
      // PyTorch goes to the narrow dtypes by way of f32, which moves some values onto a tie.
      const double detour = std::abs(x.value - static_cast<float>(x.value));
      if (sdk::dtype_size(to) < 4 && std::isfinite(detour)) x.error_bound += detour;
      return x;
    });
  }
};

sdk::OpInfo binary_info(const char* name, const char* description) {
  return {.name = name,
          .description = description,
          .signature = kBinary,
          .samples = {"f32:1024 f32:1024", "f16:100003 f16:100003", "bf16:64x256 bf16:64x256",
                      "f64:33x46 f64:33x46", "bf16:96x128 bf16:128", "f32:96x128 f32:96x1",
                      "f16:40x1 f16:1x72", "f32:1 f32:515", "bf16:136x72 bf16:72x136.T",
                      "f32:3x40x24.T f32:24x40", "f16:2x3x5x7 f16:3x1x7",
                      "f32:2x1x3x1x4x2 f32:5x1x2x1x2"}};
}

sdk::OpInfo unary_info(const char* name, const char* description, const char* signature) {
  return {.name = name,
          .description = description,
          .signature = signature,
          .samples = {"f32:1024", "f16:100003", "bf16:64x256", "f64:33x46", "bf16:72x136.T",
                      "f32:2x3x40x24.T"}};
}

sdk::OpInfo gelu_info() {
  sdk::OpInfo info = unary_info("gelu", "x times the normal distribution function of x", kGelu);
  info.samples.insert(info.samples.end(),
                      {"f32:4099 approximate=tanh", "bf16:48x96 approximate=tanh"});
  return info;
}

sdk::OpInfo cast_info() {
  return {.name = "cast",
          .description = "x in another dtype or layout",
          .signature = kCast,
          .samples = {"f32:1024 dtype=bf16", "f32:100003 dtype=f16", "bf16:64x256 dtype=f32",
                      "f16:33x46 dtype=bf16", "bf16:4099 dtype=f8e4m3", "f32:48x96 dtype=f8e5m2",
                      "f8e4m3:48x96 dtype=f16", "f8e5m2:4099 dtype=f32", "f64:515 dtype=f16",
                      "f32:515 dtype=f64", "bf16:72x136.T", "f32:2x3x40x24.T dtype=bf16"}};
}

}  // namespace

void add_ops(OpList& ops) {
  using sdk::make_op;
  ops.push_back(make_op(Binary{Binary::Kind::kAdd}, binary_info("add", "a + b")));
  ops.push_back(make_op(Binary{Binary::Kind::kSub}, binary_info("sub", "a - b")));
  ops.push_back(make_op(Binary{Binary::Kind::kMul}, binary_info("mul", "a * b")));
  ops.push_back(make_op(Activation{AICF_ACTIVATION_RELU}, unary_info("relu", "max(x, 0)", kRelu)));
  ops.push_back(
      make_op(Activation{AICF_ACTIVATION_SILU}, unary_info("silu", "x / (1 + exp(-x))", kSilu)));
  ops.push_back(make_op(Activation{AICF_ACTIVATION_GELU}, gelu_info()));
  ops.push_back(make_op(Cast{}, cast_info()));
}

}  // namespace aicf::ops::elementwise
