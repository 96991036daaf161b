// The op's contract and reference, and its variant for the CPU.
#include <aicf/sdk/op.hpp>
#include <cfloat>
#include <cmath>

#include "rope.hpp"

namespace aicf::rotary {
namespace {

constexpr const char* kSignature = R"(
  q: T[batch, heads, tokens, length], k: T[batch, k_heads, tokens, length],
  cos: T[#batch, tokens, length], sin: T[#batch, tokens, length]
  -> q_out: T[batch, heads, tokens, length], k_out: T[batch, k_heads, tokens, length];
  length % 2 == 0 else "a head must have an even length";
  sizes(batch, heads, tokens, length); varying(batch, tokens))";

struct Rope {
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
  plugin.add_op(
      sdk::make_op(Rope{}, {.name = kOp,
                            .description = "the rotary position embedding of queries and keys",
                            .signature = kSignature,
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
