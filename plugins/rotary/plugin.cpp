// The op's contract and reference, and its variant for the CPU.
#include <aicf/sdk/op.hpp>
#include <cfloat>
#include <cmath>

#include "rope.hpp"

namespace aicf::rotary {
namespace {

bool fits(const TensorDesc& x, const TensorDesc& table) {
  return x.ndim == 4 && table.ndim == 3 && x.dtype == table.dtype &&
         (table.shape[0] == 1 || sdk::lengths_match(table.shape[0], x.shape[0])) &&
         sdk::lengths_match(table.shape[1], x.shape[2]) &&
         sdk::lengths_match(table.shape[2], x.shape[3]);
}

struct Rope {
  void infer(const sdk::Call& call, sdk::Inference& result) const {
    const TensorDesc& q = call.input(kQ);
    const TensorDesc& k = call.input(kK);
    const TensorDesc& cos = call.input(kCos);
    const TensorDesc& sin = call.input(kSin);
    if (!sdk::is_float(q.dtype) || !fits(q, cos) || !fits(q, sin) || !fits(k, cos) ||
        !sdk::lengths_match(q.shape[0], k.shape[0]) || (q.shape[3] > 0 && q.shape[3] % 2 != 0)) {
      throw sdk::invalid("q is " + sdk::tensor_text(q) + ", k " + sdk::tensor_text(k) + ", cos " +
                         sdk::tensor_text(cos) + " and sin " + sdk::tensor_text(sin) +
                         ", but q and k must be [batch, heads, tokens, length] and the others "
                         "[batch or 1, tokens, length], with one float dtype and an even length");
    }
    result.set_output(q.dtype, sdk::shape_of(q), kQ);
    result.set_output(k.dtype, sdk::shape_of(k), kK);
    result.set_sizes({q.shape[0], q.shape[1], q.shape[2], q.shape[3]});
  }

  void reference(const sdk::Call& call, const sdk::Reference& query) const {
    const TensorDesc& x = call.input(query.operand() - (kSin + 1));
    const int64_t length = x.shape[3];
    const int64_t per_head = x.shape[2] * length;
    const bool is_wide = x.dtype == AICF_F64;
    query.answer([&](int64_t index) -> sdk::Expected {
      // A table of one batch wraps around.
      const int64_t in_table = index / (per_head * x.shape[1]) * per_head + index % per_head;
      const double partner = index % length < length / 2 ? -sdk::load(x, index + length / 2)
                                                         : sdk::load(x, index - length / 2);
      const double straight = sdk::load(x, index) * sdk::load(call.input(kCos), in_table);
      const double crossed = partner * sdk::load(call.input(kSin), in_table);
      const double largest = is_wide ? DBL_MAX : FLT_MAX;
      const auto overflows = [&](double term) {
        return std::isfinite(term) && std::abs(term) > largest / 2;
      };
      const double value = straight + crossed;
      if (overflows(straight) || overflows(crossed)) return {value, HUGE_VAL};  // left open
      if (!std::isfinite(value)) return {value, 0};
      const double size = std::abs(straight) + std::abs(crossed);
      return {value,
              is_wide ? 2 * (DBL_EPSILON * size + DBL_MIN) : FLT_EPSILON * size + 2 * FLT_MIN};
    });
  }
};

template <class T>
void rotate(const sdk::Call& call, Input which) {
  using Wide = std::conditional_t<std::is_same_v<T, double>, double, float>;
  const Heads<const T> x(call.input(which));
  const Heads<const T> cos(call.input(kCos));
  const Heads<const T> sin(call.input(kSin));
  const Heads<T> out(call.output(which));
  const int64_t* shape = call.input(which).shape;
  const int64_t half = shape[3] / 2;
  for (int64_t row = 0; row < shape[0] * shape[1] * shape[2]; ++row) {
    const auto head_of = [&](const auto& heads) {
      return heads.at(row / shape[2] / shape[1], row / shape[2] % shape[1], row % shape[2]);
    };
    const auto reader = [&](const Heads<const T>& heads) {
      return [data = head_of(heads), stride = heads.stride](int64_t i) {
        return static_cast<Wide>(data[i * stride]);
      };
    };
    const auto x_at = reader(x);
    const auto cos_at = reader(cos);
    const auto sin_at = reader(sin);
    T* const result = head_of(out);
    for (int64_t i = 0, j = half; i < half; ++i, ++j) {
      result[i * out.stride] = static_cast<T>(x_at(i) * cos_at(i) - x_at(j) * sin_at(i));
      result[j * out.stride] = static_cast<T>(x_at(j) * cos_at(j) + x_at(i) * sin_at(j));
    }
  }
}

struct OnCpu : sdk::Variant {
  [[nodiscard]] sdk::Support supported(const sdk::Call& /*call*/) const override {
    return AICF_PRIORITY_GENERIC;
  }

  void launch(const sdk::Call& call) const override {
    for (const Input which : {kQ, kK}) {
      switch (call.input(which).dtype) {
        case AICF_F64: rotate<double>(call, which); break;
        case AICF_F32: rotate<float>(call, which); break;
        case AICF_F16: rotate<sdk::Float16>(call, which); break;
        default: rotate<sdk::BFloat16>(call, which);
      }
    }
  }
};

void define(sdk::Plugin& plugin) {
  plugin.add_op(sdk::make_op(
      Rope{},
      {.name = kOp,
       .description = "the rotary position embedding of queries and keys",
       .operands =
           {{"q"}, {"k"}, {"cos"}, {"sin"}, {"q_out", AICF_ROLE_OUT}, {"k_out", AICF_ROLE_OUT}},
       .sizes = {{"batch", AICF_SIZE_BATCH}, {"heads"}, {"tokens", AICF_SIZE_BATCH}, {"length"}},
       .samples = {"bf16:3x8x1x128 bf16:3x2x1x128 bf16:1x1x128 bf16:1x1x128",
                   "f16:2x3x37x46 f16:2x1x37x46 f16:2x37x46 f16:2x37x46",
                   "f32:2x4x9x64 f32:2x4x64x9.T f32:2x9x64 f32:1x9x64",
                   "f64:1x2x5x6 f64:1x3x5x6 f64:1x5x6 f64:1x5x6"}}));
  plugin.add<OnCpu>({.name = "cpu", .op = kOp, .flags = kFlags});
#ifdef AICF_ROTARY_GPU
  add_gpu_variant(plugin);
#endif
}

}  // namespace
}  // namespace aicf::rotary

AICF_DEFINE_PLUGIN("rotary", "The rotary position embedding", aicf::rotary::define)
