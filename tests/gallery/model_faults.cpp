// Faults in ops whose inputs must agree with one another, and in what the op model adds for them.
#include <aicf/sdk.hpp>
#include <aicf/sdk/op.hpp>
#include <aicf/sdk/quantized.hpp>
#include <cmath>

namespace {

using namespace aicf::sdk;
using aicf::TensorDesc;

enum class Fault {
  none,
  last_group_scale,
  packed_row_order,
  last_page,
  key_length,
  reads_dead_values,
  trusts_pages,
  empty_expert,
  long_k,
  high_nibble,
  second_tactic,
  drops_gain
};

/// The element at some coordinates.
double at(const TensorDesc& tensor, std::initializer_list<int64_t> coordinates) {
  int64_t offset = 0;
  const int64_t* stride = tensor.stride;
  for (const int64_t coordinate : coordinates) offset += coordinate * *stride++;
  return load_element(tensor.dtype, tensor.data, offset);
}

/// Each takes small problems in f32 alone, which keeps its check short.
struct Faulty : Variant {
  explicit Faulty(Fault which) : fault(which) {}
  [[nodiscard]] Support supported(const Call& call) const override {
    for (const TensorDesc* input : std::span(call.raw().inputs, call.raw().num_inputs)) {
      if (input != nullptr && element_count(*input) > 1 << 14)
        return unsupported("it is too large");
    }
    if (element_count(call.output()) > 1 << 12) return unsupported("it is too large");
    return call.input(0).dtype == AICF_F32 ? Support(AICF_PRIORITY_GENERIC)
                                           : unsupported("needs f32");
  }
  Fault fault;
};

struct Quantized : Faulty {
  using Faulty::Faulty;
  void launch(const Call& call) const override {
    const TensorDesc& weight = call.input(AICF_GEMM_QUANTIZED_WEIGHT);
    const int64_t n = weight.shape[0];
    const int64_t k = weight.shape[1];
    const auto weight_at = [&](int64_t row, int64_t j) {
      if (weight.format == AICF_FORMAT_STRIDED) return at(weight, {row, j});
      const int64_t stored = fault == Fault::packed_row_order && row >= 16 ? row - 16 : row;
      return load_element(AICF_U4, weight.data, U4Tiles(n, k).offset(0, stored, j));
    };
    for (int64_t index = 0; index < element_count(call.output()); ++index) {
      double sum = 0;
      for (int64_t j = 0; j < k; ++j) {
        // It counts whole groups, which is right for every k that the op's samples give it.
        const int64_t last = fault == Fault::last_group_scale && k > 512 ? k / 128 - 1 : j / 128;
        sum += at(call.input(0), {index / n, j}) *
               (weight_at(index % n, j) - (weight.dtype == AICF_U4 ? 8 : 0)) *
               at(call.input(AICF_GEMM_QUANTIZED_SCALES), {index % n, std::min(j / 128, last)});
      }
      store(call.output(), index, sum);
    }
  }
};

struct Grouped : Faulty {
  using Faulty::Faulty;
  void launch(const Call& call) const override {
    const TensorDesc& weight = call.input(AICF_GEMM_GROUPED_WEIGHT);
    const TensorDesc& ends = call.input(AICF_GEMM_GROUPED_ENDS);
    const int64_t n = weight.shape[1];
    for (int64_t row = 0, expert = 0; row < call.output().shape[0]; ++row) {
      while (expert < weight.shape[0] && row >= at(ends, {expert})) {
        ++expert;
        if (fault == Fault::empty_expert) break;
      }
      for (int64_t column = 0; column < n; ++column) {
        double sum = 0;
        for (int64_t j = 0; j < weight.shape[2] && expert < weight.shape[0]; ++j) {
          sum += at(call.input(0), {row, j}) * at(weight, {expert, column, j});
        }
        store(call.output(), row * n + column, sum);
      }
    }
  }
};

struct Attention : Faulty {
  using Faulty::Faulty;
  void launch(const Call& call) const override {
    const TensorDesc& q = call.input(AICF_ATTENTION_Q);
    const TensorDesc& k = call.input(AICF_ATTENTION_K);
    const TensorDesc& v = call.input(AICF_ATTENTION_V);
    const TensorDesc* lengths = call.optional_input(AICF_ATTENTION_K_LENGTHS);
    const TensorDesc* table = call.optional_input(AICF_ATTENTION_PAGE_TABLE);
    const int64_t room = k.shape[2] * (table != nullptr ? table->shape[1] : 1);
    for (int64_t row = 0; row < q.shape[0] * q.shape[1] * q.shape[2]; ++row) {
      const int64_t sequence = row / q.shape[2] / q.shape[1];
      const int64_t head = row / q.shape[2] % q.shape[1];
      const int64_t kv_head = head / (q.shape[1] / k.shape[1]);
      int64_t length = room;
      if (lengths != nullptr) {
        length =
            std::clamp<int64_t>(at(*lengths, {fault == Fault::key_length ? 0 : sequence}), 0, room);
      }
      const auto place_of = [&](int64_t key) -> std::pair<int64_t, int64_t> {
        if (table == nullptr) return {sequence, key};
        int64_t entry = key / k.shape[2];
        if (fault == Fault::last_page && entry > 0 && entry == length / k.shape[2]) --entry;
        const auto page = static_cast<int64_t>(at(*table, {sequence, entry}));
        return {fault == Fault::trusts_pages ? page : std::clamp<int64_t>(page, 0, k.shape[0] - 1),
                key % k.shape[2]};
      };
      std::vector<double> weights(fault == Fault::reads_dead_values ? room : length, -HUGE_VAL);
      double max = -HUGE_VAL;
      for (int64_t key = 0; key < length; ++key) {
        const auto [outer, slot] = place_of(key);
        weights[key] = 0;
        for (int64_t i = 0; i < q.shape[3]; ++i) {
          weights[key] +=
              at(q, {sequence, head, row % q.shape[2], i}) * at(k, {outer, kv_head, slot, i});
        }
        max = std::max(max, weights[key] /= std::sqrt(q.shape[3]));
      }
      double total = 0;
      for (double& weight : weights) total += weight = std::exp(weight - max);
      for (int64_t i = 0; i < v.shape[3]; ++i) {
        double sum = 0;
        for (int64_t key = 0; key < std::ssize(weights); ++key) {
          sum += weights[key] * at(v, {place_of(key).first, kv_head, place_of(key).second, i});
        }
        store(call.output(), row * v.shape[3] + i, length == 0 ? 0 : sum / total);
      }
    }
  }
};

/// x[i] * scales[i / 32], declared without a signature.
struct ScaleOp {
  void infer(const Call& call, Inference& result) const {
    const TensorDesc& x = call.input(0);
    const TensorDesc& scales = call.input(1);
    if (x.ndim != 1 || scales.ndim != 1 || x.dtype != AICF_F32 || scales.dtype != AICF_F32 ||
        x.shape[0] != 32 * scales.shape[0]) {
      throw invalid("x needs 32 elements for each scale");
    }
    result.set_output(x.dtype, shape_of(x));
  }
  void reference(const Call& call, const Reference& query) const {
    query.answer(
        [&](int64_t i) { return Expected{load(call.input(0), i) * load(call.input(1), i / 32)}; });
  }
};

struct Scale : Faulty {
  using Faulty::Faulty;
  void launch(const Call& call) const override {
    for (int64_t i = 0; i < element_count(call.output()); ++i) {
      const int64_t group = fault == Fault::long_k ? i / 32 % 8 : i / 32;
      store(call.output(), i, load(call.input(0), i) * load(call.input(1), group));
    }
  }
};

double step_of(double x) { return std::isnan(x) ? 0 : std::clamp(std::floor(4 * x), -8.0, 7.0); }

struct StepOp {
  void reference(const Call& call, const Reference& query) const {
    query.answer([&](int64_t i) { return Expected{step_of(load(call.input(0), i)), 0}; });
  }
};

struct Step : Faulty {
  using Faulty::Faulty;
  [[nodiscard]] Support supported(const Call& call) const override {
    if (call.tactic() == 2 && call.input(0).shape[0] == 1) return unsupported("has one row");
    return Faulty::supported(call);
  }
  void launch(const Call& call) const override {
    for (int64_t i = 0; i < element_count(call.output()); ++i) {
      const bool is_wrong = (fault == Fault::high_nibble && i % 2 == 1) ||
                            (fault == Fault::second_tactic && call.tactic() == 1);
      store(call.output(), i, is_wrong ? 1 : step_of(load(call.input(0), i)));
    }
  }
};

struct NormedLayerOp {};

/// It rounds nothing in between, where the ops that it stands for round to bf16.
struct NormedLayer : Faulty {
  using Faulty::Faulty;
  [[nodiscard]] Support supported(const Call& call) const override {
    const bool is_small = element_count(call.input(0)) <= 1 << 10 &&
                          element_count(call.input(2)) <= 1 << 10 &&
                          element_count(call.output()) <= 1 << 10;
    return is_small ? Support(AICF_PRIORITY_GENERIC) : unsupported("it is too large");
  }
  void launch(const Call& call) const override {
    const TensorDesc& x = call.input(0);
    const int64_t n = call.output().shape[1];
    for (int64_t index = 0; index < element_count(call.output()); ++index) {
      double squares = 0;
      for (int64_t j = 0; j < x.shape[1]; ++j) squares += std::pow(at(x, {index / n, j}), 2);
      const double scale = 1 / std::sqrt(squares / static_cast<double>(x.shape[1]) + 1e-5);
      double sum = 0;
      for (int64_t j = 0; j < x.shape[1]; ++j) {
        const double gain =
            fault == Fault::drops_gain && j + 1 == x.shape[1] ? 1 : load(call.input(1), j);
        sum += at(x, {index / n, j}) * scale * gain * at(call.input(2), {index % n, j});
      }
      store(call.output(), index, sum < 0 ? 0 : sum);
    }
  }
};

template <class Kernel>
void add(Plugin& plugin, VariantInfo info,
         std::initializer_list<std::pair<const char*, Fault>> faults) {
  for (const auto& [name, fault] : faults) {
    info.name = name;
    info.tactics = fault == Fault::second_tactic ? 3 : 1;
    plugin.add<Kernel>(info, fault);
  }
}

void define(Plugin& plugin) {
  plugin.add_op(make_op(ScaleOp{}, {.name = "gallery.scale",
                                    .operands = {{"x"}, {"scales"}, {"out", AICF_ROLE_OUT}},
                                    .samples = {"f32:128 f32:4"}}));
  plugin.add_op(make_op(StepOp{}, {.name = "gallery.step",
                                   .signature = "x: f32[m, n] -> out: i4[m, n]",
                                   .samples = {"f32:5x7"}}));
  plugin.add_op(
      make_op(NormedLayerOp{},
              {.name = "gallery.normed_layer",
               .signature = "x: T[m, k], gain: T[k], weight: T[n, k] -> out: T[m, n]; T: bf16",
               .decomposition = "h = rms_norm(x, gain); y = gemm(h, weight.T); out = relu(y)",
               .samples = {"bf16:3x40 bf16:40 bf16:9x40"}}));

  add<Quantized>(plugin, {.name = "", .op = "gemm_quantized", .understands = "format=1"},
                 {{"quantized", Fault::none},
                  {"last_group_scale", Fault::last_group_scale},
                  {"packed_row_order", Fault::packed_row_order}});
  add<Grouped>(plugin, {.name = "", .op = "gemm_grouped"},
               {{"grouped", Fault::none}, {"empty_expert", Fault::empty_expert}});
  add<Attention>(plugin, {.name = "", .op = "attention", .understands = "k_lengths page_table"},
                 {{"attention", Fault::none},
                  {"last_page", Fault::last_page},
                  {"key_length", Fault::key_length},
                  {"reads_dead_values", Fault::reads_dead_values},
                  {"trusts_pages", Fault::trusts_pages}});
  add<Scale>(plugin, {.name = "", .op = "gallery.scale"},
             {{"scale", Fault::none}, {"long_k", Fault::long_k}});
  add<Step>(plugin, {.name = "", .op = "gallery.step", .samples = {"f32:1x7", "f32:5x7"}},
            {{"step", Fault::none},
             {"high_nibble", Fault::high_nibble},
             {"tactics", Fault::second_tactic}});
  add<NormedLayer>(plugin, {.name = "", .op = "gallery.normed_layer"},
                   {{"normed_layer", Fault::none}, {"drops_gain", Fault::drops_gain}});
}

}  // namespace

AICF_DEFINE_PLUGIN("model_faults", "Faults in attention, quantised weights and experts", define)
