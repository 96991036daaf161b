// softmax, rms_norm and layer_norm.
#include <aicf/engine/rows.cuh>

#include "variants.hpp"

// The ex2 instruction. Unlike inline PTX, the compiler knows that it need compute it only once.
extern "C" __device__ float __nvvm_ex2_approx_ftz_f(float);  // NOLINT

namespace aicf::streaming {
namespace {

using engine::Max;
using engine::RowParameter;
using engine::Sum;

struct Softmax {
  static int64_t axis(const sdk::Call& call) {
    return call.attr<AicfSoftmaxAttr>(AICF_SOFTMAX_ATTR_INIT).axis;
  }

  template <class Row>
  AICF_DEVICE void operator()(Row& row) const {
    const float largest = row.reduce(Max{}, [](float x) { return x; });
    const auto power = [&](float x) {
      return __nvvm_ex2_approx_ftz_f((x - largest) * 1.442695041F);
    };
    const float scale = __fdividef(1.0F, row.reduce(Sum{}, power));
    row.write([&](float x) { return power(x) * scale; });
  }
};

/// What both norms share: 1 / sqrt(the mean square distance from `center` + eps).
struct Norm {
  explicit Norm(const sdk::Call& call)
      : eps(static_cast<float>(call.attr<AicfNormAttr>(AICF_NORM_ATTR_INIT).eps)),
        inverse_length(1.0F / static_cast<float>(sdk::broadcast_length(call.input(0), 1))) {}

  template <class Row>
  AICF_DEVICE float inverse_deviation(Row& row, float center) const {
    const float squares = row.reduce(Sum{}, [&](float x) { return (x - center) * (x - center); });
    return rsqrtf(fmaf(squares, inverse_length, eps));
  }

  float eps;
  float inverse_length;
};

struct RmsNorm : Norm {
  static constexpr int kParameters = 1;
  using Norm::Norm;

  template <class Row>
  AICF_DEVICE void operator()(Row& row) const {
    const float scale = inverse_deviation(row, 0.0F);
    row.write([&](float x, float weight) { return x * scale * weight; },
              RowParameter<AICF_NORM_WEIGHT>{1.0F});
  }
};

/// The variance is taken about the mean in a second pass, so a large mean does not cancel.
struct LayerNorm : Norm {
  static constexpr int kParameters = 2;
  using Norm::Norm;

  template <class Row>
  AICF_DEVICE void operator()(Row& row) const {
    const float sum = row.reduce(Sum{}, [](float x) { return x; });
    // One correction makes the product as good as a division.
    const float estimate = sum * inverse_length;
    const float mean = fmaf(fmaf(-estimate, row.length(), sum), inverse_length, estimate);
    const float scale = inverse_deviation(row, mean);
    row.write(
        [&](float x, float weight, float bias) { return fmaf((x - mean) * scale, weight, bias); },
        RowParameter<AICF_NORM_WEIGHT>{1.0F}, RowParameter<AICF_NORM_BIAS>{0.0F});
  }
};

}  // namespace

void add_normalizations(sdk::Plugin& plugin) {
  // A group of lanes, a warp, a block and a cluster for each row; odd rows; columns of a block and
  // of a cluster; rows too many to hold at once; a row that is longer than shared memory; and
  // packed rows, several for each group.
  std::vector<std::string> samples{"bf16:70x128",    "f16:9x768",      "f32:5x4096",
                                   "bf16:3x65536",   "bf16:3x50257",   "f32:300x40.T",
                                   "bf16:5000x40.T", "f32:80x32768",   "f16:131x50257",
                                   "f32:1x1000003",  "bf16:30001x197", "f32:5003x49"};
  engine::add_rows<Softmax>(
      plugin, {.name = "softmax", .op = "softmax", .understands = "axis", .samples = samples});
  samples.emplace_back("f32:5x3001 weight=f32:3001+1");
  samples.emplace_back("f32:19x152064 weight=f32:152064");
  engine::add_rows<RmsNorm>(
      plugin,
      {.name = "rms_norm", .op = "rms_norm", .understands = "weight eps", .samples = samples});
  samples.emplace_back("bf16:131x50257 weight=bf16:50257 bias=bf16:50257");
  samples.emplace_back("bf16:9001x639 bias=bf16:639");
  samples.emplace_back("bf16:9001x785 bias=bf16:785");
  engine::add_rows<LayerNorm>(plugin, {.name = "layer_norm",
                                       .op = "layer_norm",
                                       .understands = "weight bias eps",
                                       .samples = samples});
}

}  // namespace aicf::streaming
