#include "formats/model_workload.hpp"

#include <aicf/base/dtype_spelling.hpp>
#include <aicf/base/path.hpp>
#include <aicf/base/portable.hpp>

#include "formats/error.hpp"
#include "formats/model_config.hpp"
#include "formats/text.hpp"
#include "platform/file.hpp"

namespace aicf::formats {
namespace {

constexpr uint32_t kU4Tiles = 1;  // the format in which a model holds 4-bit weights
constexpr int64_t kContextTokens = 2048;
constexpr std::array<int64_t, 2> kDecodeBatches{1, 32};

// As in aicf.torch: on Hopper, more rows than these are rounded to fp8 for weights in such blocks.
constexpr int64_t kFewRows = 64;
constexpr int64_t kFp8Block = 128;
// Likewise: from so many keys on, a mask comes with the bounds of what it shows.
constexpr int64_t kLeastKeysToBound = 512;

/// The calls of one pass through a model, with so many new tokens in each sequence.
class ModelPass {
 public:
  ModelPass(const ModelConfig& model, const ModelTarget& target, std::string name, int64_t batch,
            int64_t tokens)
      : model_(&model),
        attention_(&model.attention),
        target_(&target),
        name_(std::move(name)),
        batch_(batch),
        tokens_(tokens),
        rows_(batch * tokens),
        keys_(std::min(kContextTokens, model.most_tokens)) {}

  /// The model's own forward.
  std::vector<WorkloadCase> forward() && {
    const ModelConfig& m = *model_;
    norm("norm", rows_of(m.hidden), m.layers * (m.has(m.kNormsAfter) ? 4 : 2) + 1);
    attention_->kv_rank != 0 ? latent_projections() : projections();
    attend(m.layers - attention_->sliding_layers, 0);
    attend(attention_->sliding_layers, attention_->window);
    linear("attention out", m.layers, m.hidden, attention_->heads * attention_->value_size,
           attention_->has_out_bias, fused_residual());
    mlp("mlp", m.layers - m.experts.layers, m.intermediate);
    mlp("shared expert", m.experts.shared_size != 0 ? m.experts.layers : 0, m.experts.shared_size);
    if (m.has(m.kSharedGate)) gemm("shared expert's gate", m.experts.layers, rows_, 1);
    experts(AICF_I64, m.has(m.kSharesInF32) ? AicfDtype{AICF_F32} : m.dtype);
    if (!m.has(m.kEncoder)) gemm("head", 1, batch_, m.vocabulary);
    return std::move(cases_);
  }

  /// A step of generate().
  std::vector<WorkloadCase> fused_step() && {
    const ModelConfig& m = *model_;
    const int64_t dense_layers = m.layers - m.experts.layers;
    const std::string x = tensor({rows_, m.hidden});
    const std::string gain = tensor({m.hidden});
    const std::string eps =
        base::cat("eps=", real_text(m.eps), m.has(m.kGainFromOne) ? " gain_offset=1" : "");
    const std::string residual = m.has(m.kNormsAfter) ? "" : "residual=" + x;
    fused_attention(m.layers - attention_->sliding_layers, 0, eps);
    fused_attention(attention_->sliding_layers, attention_->window, eps);
    const int64_t inner = attention_->heads * attention_->head_size;
    add("attention out", m.layers,
        {"aicf.project", tensor({rows_, inner}), weight("weight", "", {m.hidden, inner}),
         groups(inner), residual, bias_if(attention_->has_out_bias, "bias", m.hidden)});
    const std::string up = weight("up", "up_", {m.intermediate, m.hidden});
    add("norm, gate and up", dense_layers,
        {"aicf.norm_gated", x, gain, weight("gate", "gate_", {m.intermediate, m.hidden}), up,
         groups(m.hidden), eps, "activation=" + m.activation});
    add("mlp down", dense_layers,
        {"aicf.project", tensor({rows_, m.intermediate}),
         weight("weight", "", {m.hidden, m.intermediate}), groups(m.intermediate), residual});
    add("norm", m.has(m.kNormsAfter) ? 2 * m.layers : 0,
        {"aicf.norm", x, gain, "residual=" + x, eps});
    add("norm", m.experts.layers, {"aicf.norm", x, gain, eps});
    add("router", m.experts.layers, {"aicf.project", x, tensor({m.experts.count, m.hidden})});
    experts(AICF_I32, m.dtype);
    add("norm and head", 1,
        {"aicf.project", x, tensor({m.vocabulary, m.hidden}), "gain=" + gain, eps});
    return std::move(cases_);
  }

 private:
  using Lengths = std::vector<int64_t>;

  void add(std::string_view name, int64_t count, const std::vector<std::string>& words) {
    if (count == 0) return;
    const ProblemSpec problem = parse_line(base::join(words, " "));
    const auto same = std::ranges::find(cases_, problem, &WorkloadCase::problem);
    if (same == cases_.end()) return cases_.push_back({problem, base::cat(name_, name), count});
    same->name += base::cat(", ", name);
    same->count += count;
  }

  [[nodiscard]] bool has_op(const char* op) const {
    return std::ranges::count(target_->ops, op) != 0;
  }

  static std::string tensor(AicfDtype dtype, const Lengths& shape, bool by_columns = false) {
    Lengths stored = shape;
    if (by_columns) std::iter_swap(stored.end() - 1, stored.end() - 2);
    TensorSpec spec = dense_spec(dtype, stored);
    if (by_columns) transpose(spec);
    spec.format = dtype == AICF_U4 ? kU4Tiles : uint32_t{AICF_FORMAT_STRIDED};
    return text_of(spec);
  }
  [[nodiscard]] std::string tensor(const Lengths& shape, bool by_columns = false) const {
    return tensor(model_->dtype, shape, by_columns);
  }
  [[nodiscard]] std::string bias_if(bool is_there, const char* name, int64_t length) const {
    return is_there ? base::cat(name, "=", tensor({length})) : "";
  }

  /// [batch, heads, tokens, size] with the heads within the tokens, as a projection leaves them.
  /// Each head, and each token, may be only a part of the projection's.
  [[nodiscard]] TensorSpec in_tokens(int64_t heads, int64_t tokens, int64_t size,
                                     int64_t head_stride = 0, int64_t parts = 1) const {
    head_stride = std::max(head_stride, size);
    const int64_t row = parts * heads * head_stride;
    return {.dtype = model_->dtype,
            .shape = {batch_, heads, tokens, size},
            .strides = {tokens * row, head_stride, row, 1}};
  }

  /// With strides that mean nothing left out, as a recording would have it.
  static std::string text_of(const TensorSpec& spec) {
    storage_of(spec);
    return to_string(spec_of(describe(spec, nullptr, {})));
  }

  [[nodiscard]] int64_t group_in(int64_t k) const {
    return model_->quantization->group != 0 ? model_->quantization->group : k;
  }
  [[nodiscard]] std::string groups(int64_t k) const {
    if (!model_->quantization) return "";
    return fmt::format("group={} group_rows={}", group_in(k), model_->quantization->group_rows);
  }

  /// A matrix [n, k] or a stack of them, with the scales and zeros whose names start with `prefix`.
  [[nodiscard]] std::string weight(std::string_view name, std::string_view prefix,
                                   const Lengths& shape) const {
    if (!model_->quantization) return base::cat(name, "=", tensor(shape));
    const ModelConfig::Quantization& q = *model_->quantization;
    const bool is_tiled = q.weight == AICF_U4;
    Lengths blocks = shape;
    blocks.end()[-2] = base::ceil_div(shape.end()[-2], q.group_rows);
    blocks.back() = base::ceil_div(shape.back(), group_in(shape.back()));
    return base::cat(
        name, "=", tensor(q.weight, shape), " ", prefix,
        "scales=", tensor(q.scales, blocks, is_tiled),
        q.has_zeros ? base::cat(" ", prefix, "zeros=", tensor(AICF_U8, blocks, true)) : "");
  }

  /// The input of a quantised product.
  [[nodiscard]] std::string activations(int64_t rows, int64_t k) const {
    const auto& q = model_->quantization;
    const bool in_fp8 = q && q->group == kFp8Block && q->group_rows == kFp8Block &&
                        rows > kFewRows && k % 16 == 0 && base::is_half(model_->dtype) &&
                        target_->compute_capability == 90 && has_op("aicf.quantize");
    if (!in_fp8) return tensor({rows, k});
    return base::cat(tensor(AICF_F8E4M3, {rows, k}),
                     " a_scales=", tensor(AICF_F32, {rows, base::ceil_div(k, kFp8Block)}, true),
                     " out_dtype=", base::dtype_name(model_->dtype));
  }

  /// By a weight that is never quantised.
  void gemm(std::string_view name, int64_t count, int64_t rows, int64_t n) {
    add(name, count, {"gemm", tensor({rows, model_->hidden}), tensor({model_->hidden, n}, true)});
  }

  /// `epilogue` is fused into a product of floats.
  void linear(std::string_view name, int64_t count, int64_t n, int64_t k, bool has_bias,
              const std::string& epilogue = "") {
    linear_on(rows_, name, count, n, k, has_bias, epilogue);
  }

  /// An encoder adds it in the same forward as the product, so the two fuse.
  [[nodiscard]] std::string fused_residual() const {
    return model_->has(ModelConfig::kEncoder) ? "c=" + tensor({rows_, model_->hidden}) : "";
  }

  void linear_on(int64_t rows, std::string_view name, int64_t count, int64_t n, int64_t k,
                 bool has_bias, const std::string& epilogue = "") {
    const std::string bias = bias_if(has_bias, "bias", n);
    if (model_->quantization) {
      return add(
          name, count,
          {"gemm_quantized", activations(rows, k), weight("weight", "", {n, k}), bias, groups(k)});
    }
    add(name, count,
        {"gemm", tensor({rows, k}), tensor({k, n}, !model_->has(ModelConfig::kConv1d)), bias,
         epilogue});
  }

  void norm(std::string_view name, TensorSpec x, int64_t count, bool keeps_layout = false) {
    if (model_->has(ModelConfig::kGainFromOne)) x.dtype = AICF_F32;
    const bool centres = model_->has(ModelConfig::kPlainMlp);
    add(name, count,
        {centres ? "layer_norm" : "rms_norm", text_of(x),
         "weight=" + tensor(x.dtype, {x.shape.back()}), bias_if(centres, "bias", x.shape.back()),
         keeps_layout ? "out=" + text_of(x) : "", "eps=" + real_text(model_->eps)});
  }

  [[nodiscard]] TensorSpec rows_of(int64_t length) const {
    return dense_spec(model_->dtype, Lengths{batch_, tokens_, length});
  }

  void projections() {
    const ModelConfig& m = *model_;
    const ModelConfig::Attention& a = *attention_;
    if (m.has(m.kJoinedQkv)) {
      linear("qkv", m.layers, (a.heads + 2 * a.kv_heads) * a.head_size, m.hidden, a.has_qkv_bias);
    } else {
      linear("q", m.layers, a.heads * a.head_size, m.hidden, a.has_qkv_bias);
      linear("k and v", 2 * m.layers, a.kv_heads * a.head_size, m.hidden, a.has_qkv_bias);
    }
    if (!a.has_head_norms) return;
    for (const auto& [name, heads] : {std::pair("q norm", a.heads), {"k norm", a.kv_heads}}) {
      if (m.has(m.kGainFromOne)) {  // Gemma moves the heads outward first
        norm(name, in_tokens(heads, tokens_, a.head_size), m.layers, tokens_ > 1);
      } else {
        norm(name, dense_spec(m.dtype, Lengths{batch_, tokens_, heads, a.head_size}), m.layers);
      }
    }
  }

  void latent_projections() {
    const ModelConfig& m = *model_;
    const ModelConfig::Attention& a = *attention_;
    if (a.q_rank != 0) {
      linear("q down", m.layers, a.q_rank, m.hidden, a.has_qkv_bias);
      norm("q norm", rows_of(a.q_rank), m.layers);
    }
    linear("q", m.layers, a.heads * a.head_size, a.q_rank != 0 ? a.q_rank : m.hidden, false);
    linear("kv down", m.layers, a.kv_rank + a.rotary_size, m.hidden, a.has_qkv_bias);
    TensorSpec latent = rows_of(a.kv_rank + a.rotary_size);
    latent.shape.back() = a.kv_rank;
    norm("kv norm", latent, m.layers);
    linear_on(batch_ * keys_, "kv up", m.layers,
              a.heads * (a.head_size - a.rotary_size + a.value_size), a.kv_rank, false);
  }

  /// What Transformers passes at a decode step over so many keys.
  [[nodiscard]] std::string step_mask(int64_t keys, bool fills_window) const {
    if (attention_->has_sinks) return "mask=" + tensor({batch_, 1, 1, keys});
    if (!fills_window) return "";
    const TensorSpec mask{
        .dtype = AICF_BOOL, .shape = {batch_, 1, 1, keys}, .strides = {0, 0, 0, 1}};
    const std::string bounds =
        fmt::format(" k_starts=i32:{0}~0 k_lengths=i32:{0}~{1}", batch_, keys);
    return base::cat("mask=", text_of(mask), keys >= kLeastKeysToBound ? bounds : "");
  }

  void attend(int64_t count, int64_t window) {
    const ModelConfig& m = *model_;
    const ModelConfig::Attention& a = *attention_;
    const bool slides = window != 0 && window <= keys_;
    const int64_t keys = slides && tokens_ == 1 ? window : keys_;
    const std::string q =
        m.has(m.kDenseQueries)
            ? tensor({batch_, a.heads, tokens_, a.head_size})
            : text_of(in_tokens(a.heads, tokens_, a.head_size, 0, m.has(m.kJoinedQkv) ? 3 : 1));
    const std::string k = m.has(m.kEncoder) ? q : tensor({batch_, a.kv_heads, keys, a.head_size});
    const int64_t latent_head = a.head_size - a.rotary_size + a.value_size;
    const std::string v =
        a.kv_rank != 0 ? text_of(in_tokens(a.heads, keys, a.value_size, latent_head)) : k;
    const std::string causal =
        base::cat("causal=true", slides && window < keys ? base::cat(" window=", window) : "");
    add(slides ? "sliding attention" : "attention", count,
        {"attention", q, k, v, bias_if(a.has_sinks, "sinks", a.heads),
         tokens_ > 1 ? "out=" + text_of(in_tokens(a.heads, tokens_, a.value_size)) : "",
         "scale=" + real_text(a.scale),
         m.has(m.kEncoder) ? ""
         : tokens_ > 1     ? causal
                           : step_mask(keys, slides)});
  }

  void fused_attention(int64_t count, int64_t window, const std::string& eps) {
    const ModelConfig& m = *model_;
    const ModelConfig::Attention& a = *attention_;
    const int64_t keys = window != 0 ? std::min(window, keys_) : keys_;
    const std::string cache = tensor({batch_, a.kv_heads, keys, a.head_size});
    const std::string table = tensor({keys, a.rotary_size});
    // They follow the positions in one array, which decides their alignment.
    const std::string lengths = fmt::format("i32:{}+{}~{}", batch_, batch_ % 4, keys);
    const int64_t n = a.heads * a.head_size;
    const int64_t kv = a.kv_heads * a.head_size;
    add("norm, q, k and v", count,
        {"aicf.norm_qkv", tensor({rows_, m.hidden}), tensor({m.hidden}),
         weight("q_weight", "q_", {n, m.hidden}), weight("k_weight", "k_", {kv, m.hidden}),
         weight("v_weight", "v_", {kv, m.hidden}), table, table, base::cat("i32:", batch_), lengths,
         cache, cache, bias_if(a.has_qkv_bias, "q_bias", n), bias_if(a.has_qkv_bias, "k_bias", kv),
         bias_if(a.has_qkv_bias, "v_bias", kv), bias_if(a.has_head_norms, "q_gain", a.head_size),
         bias_if(a.has_head_norms, "k_gain", a.head_size), eps, groups(m.hidden)});
    add(window != 0 ? "sliding attention" : "attention", count,
        {"attention", tensor({batch_, a.heads, 1, a.head_size}), cache, cache,
         "k_lengths=" + lengths, "scale=" + real_text(a.scale),
         window != 0 ? base::cat("causal=true window=", window) : ""});
  }

  void mlp(const std::string& name, int64_t count, int64_t size) {
    const ModelConfig& m = *model_;
    if (count == 0) return;
    if (m.has(m.kPlainMlp)) {
      linear(name + " up", count, size, m.hidden, m.has_mlp_bias, "activation=" + m.activation);
    } else if (m.has(m.kJoinedQkv)) {
      linear(name + " gate and up", count, 2 * size, m.hidden, m.has_mlp_bias);
    } else {
      linear(name + " gate", count, size, m.hidden, m.has_mlp_bias, "activation=" + m.activation);
      linear(name + " up", count, size, m.hidden, m.has_mlp_bias);
    }
    linear(name + " down", count, m.hidden, size, m.has_mlp_bias, fused_residual());
  }

  /// As one op where there is one. A forward leaves the router to PyTorch.
  void experts(AicfDtype indices, AicfDtype shares) {
    const ModelConfig& m = *model_;
    const ModelConfig::Experts& e = m.experts;
    if (e.layers == 0) return;
    const bool has_biases = m.has(m.kExpertBiases);
    if (target_->compute_capability != 0 && has_op("aicf.experts") && base::is_half(m.dtype) &&
        !has_biases) {
      return add("experts", e.layers,
                 {"aicf.experts", tensor({rows_, m.hidden}), tensor(indices, {rows_, e.top}),
                  tensor(shares, {rows_, e.top}),
                  weight("gate_up", "gate_up_", {e.count, 2 * e.size, m.hidden}),
                  weight("down", "down_", {e.count, m.hidden, e.size}),
                  groups(std::max(m.hidden, e.size)), "activation=" + m.activation});
    }
    const auto grouped = [&](std::string_view name, int64_t n, int64_t k) {
      add(name, e.layers,
          {"gemm_grouped", activations(rows_ * e.top, k),
           has_biases && !m.quantization ? "weight=" + tensor({e.count, n, k}, true)
                                         : weight("weight", "", {e.count, n, k}),
           tensor(AICF_I32, {e.count}), has_biases ? "bias=" + tensor({e.count, n}) : "",
           groups(k)});
    };
    grouped("experts gate and up", 2 * e.size, m.hidden);
    grouped("experts down", m.hidden, e.size);
  }

  const ModelConfig* model_;
  const ModelConfig::Attention* attention_;
  const ModelTarget* target_;
  std::string name_;
  int64_t batch_;
  int64_t tokens_;
  int64_t rows_;
  int64_t keys_;
  std::vector<WorkloadCase> cases_;
};

std::vector<WorkloadCase> cases_of_model(const ModelConfig& model, const ModelTarget& target) {
  const int64_t tokens = std::min(kContextTokens, model.most_tokens);
  std::vector<WorkloadCase> cases;
  merge_workload(cases, ModelPass(model, target, "prefill: ", 1, tokens).forward());
  if (model.has(ModelConfig::kEncoder)) return cases;
  const bool has_fused_steps = model.has(ModelConfig::kFastLoop) && !model.has_mlp_bias &&
                               !(model.quantization && model.quantization->reorders) &&
                               std::ranges::count(target.ops, "aicf.project") != 0;
  for (const int64_t batch : kDecodeBatches) {
    const auto pass = [&](const char* kind) {
      return ModelPass(model, target, fmt::format("{} {}: ", kind, batch), batch, 1);
    };
    merge_workload(cases, pass("decode").forward());
    if (has_fused_steps) merge_workload(cases, pass("generate").fused_step());
  }
  return cases;
}

bool is_folder(const std::string& path) {
  std::error_code error;
  return std::filesystem::is_directory(base::to_path(path), error);
}

}  // namespace

bool names_model(const std::string& path) {
  return base::lower_case(path).ends_with(".json") || is_folder(path);
}

std::vector<WorkloadCase> read_model_workload(const std::string& path, const ModelTarget& target) {
  const std::string file =
      is_folder(path) ? base::to_utf8(base::to_path(path) / "config.json") : path;
  return parse_model_workload(platform::read_file(file, kMaxModelConfigBytes), file, target);
}

std::vector<WorkloadCase> parse_model_workload(std::string_view text, const std::string& path,
                                               const ModelTarget& target) {
  std::vector<WorkloadCase> cases =
      within(path, [&] { return cases_of_model(parse_model_config(text), target); });
  for (WorkloadCase& entry : cases) entry.where = fmt::format("{} ({})", path, entry.name);
  return cases;
}

}  // namespace aicf::formats
