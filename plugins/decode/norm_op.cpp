// aicf.norm: an RMS norm whose gain may have an offset, added to a residual.
#include "norm.hpp"

namespace aicf::decode {
namespace {

constexpr const char* kNormSignature = R"(
  x: T[b, h] alias, gain: T[h], residual?: T[b, h] alias, eps: float = 1e-5, gain_offset: float = 0
  -> out: T[b, h];
  T: f32|f16|bf16; sizes(b, h); varying(b); flops = 4 * b * h)";

struct NormOp {
  void reference(const Call& call, const sdk::Reference& query) const {
    const Norm norm = Norm::of(call);
    const int64_t length = norm.x.columns;
    const auto arithmetic = sdk::Arithmetic::of(query.precision(), norm.x.dtype);
    auto scale_of = remembering([&](int64_t row) {
      return sdk::row_scale(read(norm.x, row, 0, length), {0, 0}, norm.gain.eps, arithmetic);
    });
    query.answer([&](int64_t index) {
      const int64_t row = index / length;
      const int64_t column = index % length;
      const sdk::Expected normed =
          expected_norm(read(norm.x, row, column), scale_of(row), norm.gain, column, arithmetic);
      if (!norm.residual.present()) return normed;
      return arithmetic.add(normed, {read(norm.residual, row, column), 0});
    });
  }
};

void run_norm(const Norm& norm) {
  for (int64_t row = 0; row < norm.x.rows; ++row) {
    double squares = 0;
    for (int64_t i = 0; i < norm.x.columns; ++i) {
      const double x = read(norm.x, row, i);
      squares += x * x;
    }
    const double scale = norm_scale(squares, norm.x.columns, norm.gain);
    for (int64_t i = 0; i < norm.x.columns; ++i) {
      const double normed =
          read(norm.x, row, i) * scale * (norm.gain.offset + read(norm.gain.values, 0, i));
      write(norm.out, row, i,
            norm.residual.present() ? normed + read(norm.residual, row, i) : normed);
    }
  }
}

}  // namespace

void add_norm(sdk::Plugin& plugin) {
  plugin.add_op(sdk::make_op(
      NormOp{}, {.name = Norm::kOp,
                 .description = "residual + x / sqrt(mean(x^2) + eps) * (gain_offset + gain)",
                 .signature = kNormSignature,
                 .samples = {"bf16:3x4096 bf16:4096", "f32:5x46 f32:46 eps=0.01",
                             "f16:8x576 f16:576 residual=f16:8x576 eps=1e-6 gain_offset=1"}}));
  plugin.add<OnCpu<Norm, run_norm>>({.name = "norm_cpu",
                                     .op = Norm::kOp,
                                     .flags = kFlags | AICF_VARIANT_IN_PLACE,
                                     .understands = Norm::kFeatures});
}

}  // namespace aicf::decode
