// Kernels on dense f32 rows whose faults show only at the sizes or on the values that people run.
#include <aicf/sdk.hpp>
#include <algorithm>
#include <atomic>
#include <bit>
#include <cmath>
#include <thread>

namespace {

namespace sdk = aicf::sdk;

struct Rows {
  const float* x;
  void* out;
  int64_t count;
  int64_t length;

  [[nodiscard]] float& at(int64_t index) const { return static_cast<float*>(out)[index]; }
};

class RowKernel : public sdk::Variant {
 public:
  using Kernel = void (*)(const Rows&);
  RowKernel(Kernel kernel, AicfDtype out_dtype) : kernel_(kernel), out_dtype_(out_dtype) {}

  [[nodiscard]] sdk::Support supported(const sdk::Call& call) const override {
    const bool fits = call.input(0).dtype == AICF_F32 && call.input(0).contiguous != 0 &&
                      call.output().dtype == out_dtype_ && call.output().contiguous != 0;
    return fits ? sdk::Support(AICF_PRIORITY_FALLBACK) : sdk::unsupported("needs dense f32");
  }

  void launch(const sdk::Call& call) const override {
    const aicf::TensorDesc& x = call.input(0);
    const int64_t length = sdk::broadcast_length(x, 1);
    kernel_({static_cast<const float*>(x.data), call.output().data, sdk::element_count(x) / length,
             length});
  }

 private:
  Kernel kernel_;
  AicfDtype out_dtype_;
};

void relu(const Rows& rows, int64_t count, float smallest = 0) {
  for (int64_t i = 0; i < count; ++i) rows.at(i) = rows.x[i] < smallest ? 0 : rows.x[i];
}

void rms_norm(const Rows& rows, int64_t summed) {
  const AicfNormAttr attr = AICF_NORM_ATTR_INIT;
  for (int64_t first = 0; first < rows.count * rows.length; first += rows.length) {
    double squares = 0;
    for (int64_t i = first; i < first + summed; ++i) squares += double{rows.x[i]} * rows.x[i];
    const double scale = 1 / std::sqrt(squares / static_cast<double>(rows.length) + attr.eps);
    for (int64_t i = first; i < first + rows.length; ++i) {
      rows.at(i) = static_cast<float>(rows.x[i] * scale);
    }
  }
}

void softmax(const Rows& rows, double lowest) {
  for (int64_t first = 0; first < rows.count * rows.length; first += rows.length) {
    double most = lowest;
    double sum = 0;
    for (int64_t i = first; i < first + rows.length; ++i) most = std::fmax(most, rows.x[i]);
    for (int64_t i = first; i < first + rows.length; ++i) sum += std::exp(rows.x[i] - most);
    for (int64_t i = first; i < first + rows.length; ++i) {
      rows.at(i) = static_cast<float>(std::exp(rows.x[i] - most) / sum);
    }
  }
}

template <class Convert>
void cast(const Rows& rows, Convert convert) {
  auto* out = static_cast<decltype(convert(0.0F))*>(rows.out);
  for (int64_t i = 0; i < rows.count * rows.length; ++i) out[i] = convert(rows.x[i]);
}

/// To nearest even, which carries a NaN's payload into its exponent or sign.
uint16_t rounded_bits(float value) {
  const auto bits = std::bit_cast<uint32_t>(value);
  return static_cast<uint16_t>((bits + 0x7FFF + (bits >> 16 & 1)) >> 16);
}

void define(sdk::Plugin& plugin) {
  const auto add = [&](const char* name, const char* op, RowKernel::Kernel kernel) {
    plugin.add<RowKernel>({.name = name, .op = op}, kernel, AICF_F32);
  };
  const auto add_cast = [&](const char* name, AicfDtype dtype, RowKernel::Kernel kernel) {
    plugin.add<RowKernel>({.name = name,
                           .op = "cast",
                           .understands = "dtype",
                           .samples = {"f32:5x40 dtype=" + std::string(sdk::dtype_name(dtype))}},
                          kernel, dtype);
  };
  add("correct_relu", "relu", [](const Rows& rows) { relu(rows, rows.count * rows.length); });
  add("correct_norm", "rms_norm", [](const Rows& rows) { rms_norm(rows, rows.length); });
  add("correct_softmax", "softmax", [](const Rows& rows) { softmax(rows, -HUGE_VAL); });
  add_cast("correct_cast", AICF_BF16,
           [](const Rows& rows) { cast(rows, [](float x) { return sdk::BFloat16(x); }); });

  add("caps_its_grid", "relu", [](const Rows& rows) {
    relu(rows, std::min(rows.count * rows.length, int64_t{65535} * 256));
  });
  add("counts_in_32_bits", "relu",
      [](const Rows& rows) { relu(rows, static_cast<uint32_t>(rows.count * rows.length)); });
  add("shares_a_half_filled_table", "relu", [](const Rows& rows) {
    static std::atomic<bool> is_claimed;
    static std::atomic<float> slope;
    if (!is_claimed.exchange(true)) {
      std::this_thread::sleep_for(std::chrono::milliseconds(300));
      slope = 1;
    }
    const float known = slope;
    relu(rows, rows.count * rows.length);
    for (int64_t i = 0; known == 0 && i < rows.count * rows.length; ++i) rows.at(i) = 0;
  });
  add("streams_to_aligned_memory", "relu", [](const Rows& rows) {
    const int64_t count = rows.count * rows.length;
    const bool is_aligned = reinterpret_cast<uintptr_t>(rows.out) % 16 == 0;
    relu(rows, count < int64_t{1} << 22 || is_aligned ? count : count - 1);
  });
  add("flushes_subnormals", "relu", [](const Rows& rows) {
    relu(rows, rows.count * rows.length, std::numeric_limits<float>::min());
  });
  add("wrong_at_a_models_width", "rms_norm",
      [](const Rows& rows) { rms_norm(rows, rows.length == 3584 ? 3072 : rows.length); });
  add("knows_no_lower_mask", "softmax", [](const Rows& rows) { softmax(rows, -1e30); });
  add_cast("rounds_nan_payloads", AICF_BF16, [](const Rows& rows) { cast(rows, rounded_bits); });
  add_cast("saturates", AICF_F16, [](const Rows& rows) {
    cast(rows, [](float x) {
      return sdk::Float16(std::isfinite(x) ? std::clamp(x, -65504.0F, 65504.0F) : x);
    });
  });
}

}  // namespace

AICF_DEFINE_PLUGIN("row_faults", "Kernels on rows, and the ways in which they can be wrong", define)
