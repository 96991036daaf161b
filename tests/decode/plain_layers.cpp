// The three fused ops in plain loops: right in each way that their bounds must admit, and wrong in
// ways that they must not.
#include <aicf/sdk.hpp>
#include <aicf/sdk/activation.hpp>
#include <aicf/sdk/decode_step.hpp>
#include <vector>

namespace {

using namespace aicf;
using namespace aicf::sdk::decode;
using sdk::Matrix;
using Row = std::vector<float>;

enum class Way {
  kExact,     // only the normed row is rounded
  kRounding,  // and so is every other intermediate
  kDroppedTerms,
  kNoOffset,
  kNoAddend,
  kSwappedHalves,
  kNextSlot
};

float read(const Matrix& matrix, int64_t row, int64_t column) {
  const int64_t offset = row * matrix.row_stride + column * matrix.column_stride;
  return static_cast<float>(sdk::load_element(matrix.dtype, matrix.data, offset));
}

void write(const Matrix& matrix, int64_t row, int64_t column, float value) {
  const int64_t offset = row * matrix.row_stride + column * matrix.column_stride;
  sdk::store_element(matrix.dtype, matrix.data, offset, value);
}

struct Steps {
  Way way;
  AicfDtype dtype;

  [[nodiscard]] float rounded(float value) const {
    double stored = 0;
    sdk::store_element(dtype, &stored, 0, value);
    return static_cast<float>(sdk::load_element(dtype, &stored, 0));
  }
  [[nodiscard]] float kept(float value) const {
    return way == Way::kRounding ? rounded(value) : value;
  }

  void normalise(std::span<float> values, const Gain& gain) const {
    if (!gain.present()) return;
    float squares = 0;
    for (const float value : values) squares += value * value;
    const float scale = 1 / std::sqrt(squares / static_cast<float>(values.size()) + gain.eps);
    for (int64_t i = 0; i < std::ssize(values); ++i) {
      values[i] = kept(values[i] * scale *
                       ((way == Way::kNoOffset ? 0 : gain.offset) + read(gain.values, 0, i)));
    }
  }

  [[nodiscard]] Row normed(const Matrix& x, int64_t row, const Gain& gain) const {
    Row values(x.columns);
    for (int64_t i = 0; i < x.columns; ++i) values[i] = read(x, row, i);
    normalise(values, gain);
    for (float& value : values) value = rounded(value);
    return values;
  }

  [[nodiscard]] float dot(const Row& x, const Weight& weight, int64_t row) const {
    const sdk::U4Tiles tiles(weight.values.rows, weight.values.columns);
    float sum = 0;
    for (int64_t i = way == Way::kDroppedTerms ? 4 : 0; i < std::ssize(x); ++i) {
      float value =
          weight.is_tiled
              ? static_cast<float>(base::load_nibble(weight.values.data, tiles.offset(0, row, i)))
              : read(weight.values, row, i);
      const auto of_group = [&](const Matrix& matrix) {
        return read(matrix, row / weight.group_rows, i / weight.group);
      };
      if (weight.values.dtype == AICF_U4)
        value -= weight.zeros.present() ? of_group(weight.zeros) : 8;
      sum += x[i] * (weight.scales.present() ? kept(value * of_group(weight.scales)) : value);
    }
    return weight.bias.present() && way != Way::kNoAddend ? sum + read(weight.bias, 0, row) : sum;
  }

  void run(const Project& call) const {
    for (int64_t row = 0; row < call.x.rows; ++row) {
      const Row x = normed(call.x, row, call.gain);
      for (int64_t i = 0; i < call.out.columns; ++i) {
        const float addend = call.residual.present() ? read(call.residual, row, i) : 0;
        write(call.out, row, i, dot(x, call.weight, i) + addend);
      }
    }
  }

  void run(NormGated call) const {
    if (way == Way::kSwappedHalves) std::swap(call.gate, call.up);
    for (int64_t row = 0; row < call.x.rows; ++row) {
      const Row x = normed(call.x, row, call.gain);
      for (int64_t i = 0; i < call.out.columns; ++i) {
        write(
            call.out, row, i,
            kept(sdk::activate(call.activation, dot(x, call.gate, i))) * kept(dot(x, call.up, i)));
      }
    }
  }

  void run(const NormQkv& call) const {
    const Heads& heads = call.heads;
    for (int64_t row = 0; row < call.x.rows; ++row) {
      const Row x = normed(call.x, row, call.gain);
      const int64_t position = heads.table_row(heads.positions.at(row));
      const auto store = [&](const Weight& weight, const Gain& gain, int64_t half, const Cache& to,
                             int64_t slot) {
        for (int64_t head = 0; head * heads.length < weight.values.rows && slot >= 0; ++head) {
          Row y(heads.length);
          for (int64_t i = 0; i < heads.length; ++i)
            y[i] = kept(dot(x, weight, head * heads.length + i));
          normalise(y, gain);
          for (int64_t i = 0; i < heads.length; ++i) {
            float value = y[i];
            if (i < 2 * half) {
              const float partner = i < half ? -y[i + half] : y[i - half];
              value =
                  value * read(heads.cos, position, i) +
                  (way == Way::kSwappedHalves ? -partner : partner) * read(heads.sin, position, i);
            }
            sdk::store_element(dtype, to.data, to.offset(row, head, slot) + i * to.stride, value);
          }
        }
      };
      const int64_t slot = heads.slot_of(row);
      store(call.q, heads.q_gain, heads.cos.columns / 2, heads.q_out, 0);
      store(call.k, heads.k_gain, heads.cos.columns / 2, heads.k_cache, slot);
      store(call.v, {}, 0, heads.v_cache,
            way == Way::kNextSlot && slot >= 0 ? (slot + 1) % heads.slots : slot);
    }
  }
};

template <class View>
class Plain : public sdk::Variant {
 public:
  explicit Plain(Way way) : way_(way) {}

  /// The bounds are widest in bf16.
  [[nodiscard]] sdk::Support supported(const sdk::Call& call) const override {
    const bool is_right = way_ == Way::kExact || way_ == Way::kRounding;
    if (is_right || call.input(0).dtype == AICF_BF16) return AICF_PRIORITY_GENERIC;
    return sdk::unsupported("takes bf16");
  }

  void launch(const sdk::Call& call) const override {
    Steps{way_, call.input(0).dtype}.run(View::of(call));
  }

 private:
  Way way_;
};

template <class View>
void add(sdk::Plugin& plugin, const std::string& op,
         std::vector<std::pair<const char*, Way>> ways) {
  ways.insert(ways.end(), {{"right_exact", Way::kExact},
                           {"right_rounding", Way::kRounding},
                           {"dropped_terms", Way::kDroppedTerms},
                           {"no_offset", Way::kNoOffset}});
  for (const auto& [name, way] : ways) {
    plugin.add<Plain<View>>(
        {.name = op + "_" + name, .op = View::kOp, .understands = View::kFeatures}, way);
  }
}

void define(sdk::Plugin& plugin) {
  add<Project>(plugin, "project", {{"no_bias", Way::kNoAddend}});
  add<NormGated>(plugin, "gated", {{"swapped_halves", Way::kSwappedHalves}});
  add<NormQkv>(plugin, "qkv",
               {{"turns_backwards", Way::kSwappedHalves}, {"next_slot", Way::kNextSlot}});
}

}  // namespace

AICF_DEFINE_PLUGIN("plain_layers", "Right and wrong fused layers", define)
