// add, sub, mul, relu, silu, gelu and cast.
#include <cmath>
#include <cstddef>

#include "ops/arithmetic.hpp"
#include "ops/contract.hpp"
#include "ops/families.hpp"
#include "ops/reading.hpp"

namespace aicf::ops {
namespace {

using sdk::Call;

constexpr AicfGeluAttr kGeluDefaults = AICF_GELU_ATTR_INIT;
constexpr AicfCastAttr kCastDefaults = AICF_CAST_ATTR_INIT;
constexpr sdk::SizeInfo kElements{"elements", AICF_SIZE_BATCH};

void infer_map(AicfDtype dtype, std::span<const int64_t> shape, double flops_per_element,
               sdk::Inference& result) {
  const int64_t elements = sdk::length_product(shape);
  result.set_output(dtype, shape);
  result.set_sizes({elements});
  result.set_flops(flops_per_element, {elements});
}

/// Answers with `expected_of(x)` for the one input, as the kernel holds it.
template <class Function>
void answer_unary(const Call& call, const sdk::Reference& query, Function expected_of) {
  const TensorDesc& x = call.input(0);
  const Arithmetic arithmetic = Arithmetic::of(query.precision(), x.dtype);
  ElementReader read(x, sdk::shape_of(x));
  query.answer([&](int64_t index) {
    return expected_of(arithmetic, arithmetic.input(read(index), x.dtype));
  });
}

struct Binary {
  enum class Kind { kAdd, kSub, kMul } kind;

  void infer(const Call& call, sdk::Inference& result) const {
    const TensorDesc& a = call.input(0);
    const TensorDesc& b = call.input(1);
    const auto both = [&] { return operand_text("a", a) + " and " + operand_text("b", b); };
    require_float("a", a);
    if (a.dtype != b.dtype) throw sdk::invalid(both() + ", but they must have one dtype");
    const auto shape = broadcast(sdk::shape_of(a), sdk::shape_of(b));
    if (!shape) throw sdk::invalid(both() + ", which do not broadcast");
    infer_map(a.dtype, *shape, 1, result);
  }

  /// One operation rounds the same by way of any format that has over twice the bits. So f32
  /// arithmetic on f16 and bf16 is exact, and so is this reference for f32.
  void reference(const Call& call, const sdk::Reference& query) const {
    const AicfDtype dtype = call.input(0).dtype;
    const Arithmetic arithmetic = Arithmetic::of(query.precision(), dtype);
    ElementReader read_a(call.input(0), sdk::shape_of(call.output()));
    ElementReader read_b(call.input(1), sdk::shape_of(call.output()));
    query.answer([&](int64_t index) -> Expected {
      const Expected a = arithmetic.input(read_a(index), dtype);
      const Expected b =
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

  [[nodiscard]] AicfActivation function(const Call& call) const {
    if (kind != AICF_ACTIVATION_GELU) return kind;
    const int32_t approximate = call.attr(kGeluDefaults).approximate;
    require_enum("approximate", approximate, AICF_APPROXIMATE_TANH);
    return approximate == AICF_APPROXIMATE_TANH ? AICF_ACTIVATION_GELU_TANH : kind;
  }

  void infer(const Call& call, sdk::Inference& result) const {
    const TensorDesc& x = call.input(0);
    require_float("x", x);
    infer_map(x.dtype, sdk::shape_of(x), function(call) == AICF_ACTIVATION_RELU ? 1 : 8, result);
  }

  void reference(const Call& call, const sdk::Reference& query) const {
    answer_unary(call, query, [chosen = function(call)](const Arithmetic& arithmetic, Expected x) {
      return arithmetic.activate(chosen, x);
    });
  }
};

struct Cast {
  void infer(const Call& call, sdk::Inference& result) const {
    const TensorDesc& x = call.input(0);
    const AicfDtype asked = call.attr(kCastDefaults).dtype;
    const AicfDtype dtype = asked == AICF_DTYPE_NONE ? x.dtype : asked;
    const auto castable = [](AicfDtype type) { return sdk::is_float(type) || sdk::is_fp8(type); };
    if (!castable(x.dtype) || !castable(dtype)) {
      throw sdk::invalid(operand_text("x", x) + " and dtype is " +
                         std::string(sdk::dtype_name(dtype)) +
                         ", but each must be f64, f32, f16, bf16, f8e4m3 or f8e5m2");
    }
    infer_map(dtype, sdk::shape_of(x), 0, result);
  }

  void reference(const Call& call, const sdk::Reference& query) const {
    // PyTorch takes f64 to the narrow dtypes by way of f32, which moves some values onto a tie.
    const bool by_way_of_f32 = sdk::dtype_size(call.output().dtype) < 4;
    answer_unary(call, query, [&](const Arithmetic& /*arithmetic*/, Expected x) {
      const double detour = std::abs(x.value - static_cast<float>(x.value));
      if (by_way_of_f32 && std::isfinite(detour)) x.error_bound += detour;
      return x;
    });
  }
};

sdk::OpInfo binary_info(const char* name, const char* description) {
  return {.name = name,
          .description = description,
          .operands = {{"a", AICF_ROLE_IN, AICF_OPERAND_MAY_ALIAS},
                       {"b", AICF_ROLE_IN, AICF_OPERAND_MAY_ALIAS},
                       kOut},
          .sizes = {kElements},
          .samples = {"f32:1024 f32:1024", "f16:100003 f16:100003", "bf16:64x256 bf16:64x256",
                      "f64:33x46 f64:33x46", "bf16:96x128 bf16:128", "f32:96x128 f32:96x1",
                      "f16:40x1 f16:1x72", "f32:1 f32:515", "bf16:136x72 bf16:72x136.T",
                      "f32:3x40x24.T f32:24x40", "f16:2x3x5x7 f16:3x1x7",
                      "f32:2x1x3x1x4x2 f32:5x1x2x1x2"}};
}

sdk::OpInfo unary_info(const char* name, const char* description) {
  return {.name = name,
          .description = description,
          .operands = {kAliasableX, kOut},
          .sizes = {kElements},
          .samples = {"f32:1024", "f16:100003", "bf16:64x256", "f64:33x46", "bf16:72x136.T",
                      "f32:2x3x40x24.T"}};
}

sdk::OpInfo gelu_info() {
  sdk::OpInfo info = unary_info("gelu", "x times the normal distribution function of x");
  info.attrs = {
      {"approximate", AICF_ATTR_ENUM, offsetof(AicfGeluAttr, approximate), 0, {"none", "tanh"}}};
  info.default_attr = &kGeluDefaults;
  info.samples.insert(info.samples.end(),
                      {"f32:4099 approximate=tanh", "bf16:48x96 approximate=tanh"});
  return info;
}

sdk::OpInfo cast_info() {
  return {.name = "cast",
          .description = "x in another dtype or layout",
          .operands = {{"x"}, kOut},
          .attrs = {{"dtype", AICF_ATTR_DTYPE, offsetof(AicfCastAttr, dtype)}},
          .default_attr = &kCastDefaults,
          .sizes = {kElements},
          .samples = {"f32:1024 dtype=bf16", "f32:100003 dtype=f16", "bf16:64x256 dtype=f32",
                      "f16:33x46 dtype=bf16", "bf16:4099 dtype=f8e4m3", "f32:48x96 dtype=f8e5m2",
                      "f8e4m3:48x96 dtype=f16", "f8e5m2:4099 dtype=f32", "f64:515 dtype=f16",
                      "f32:515 dtype=f64", "bf16:72x136.T", "f32:2x3x40x24.T dtype=bf16"}};
}

}  // namespace

void add_elementwise_ops(OpList& ops) {
  using sdk::make_op;
  ops.push_back(make_op(Binary{Binary::Kind::kAdd}, binary_info("add", "a + b")));
  ops.push_back(make_op(Binary{Binary::Kind::kSub}, binary_info("sub", "a - b")));
  ops.push_back(make_op(Binary{Binary::Kind::kMul}, binary_info("mul", "a * b")));
  ops.push_back(make_op(Activation{AICF_ACTIVATION_RELU}, unary_info("relu", "max(x, 0)")));
  ops.push_back(make_op(Activation{AICF_ACTIVATION_SILU}, unary_info("silu", "x / (1 + exp(-x))")));
  ops.push_back(make_op(Activation{AICF_ACTIVATION_GELU}, gelu_info()));
  ops.push_back(make_op(Cast{}, cast_info()));
}

}  // namespace aicf::ops
