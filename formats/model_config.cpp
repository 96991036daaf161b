#include "formats/model_config.hpp"

#include <aicf/base/dtype_spelling.hpp>
#include <cmath>

#include "formats/error.hpp"
#include "formats/json_reader.hpp"

namespace aicf::formats {
namespace {

using enum ModelConfig::Trait;

struct ModelFamily {
  std::string_view types;
  uint32_t traits;
  /// What Transformers assumes of keys that are left out, and what its code fixes.
  std::string_view defaults = "{}";
};

// A nested text_config often has only the keys that differ from its class's defaults.
constexpr ModelFamily kModelFamilies[] = {
    {"llama", kFastLoop},
    {"mistral ministral", kFastLoop, R"({"num_key_value_heads": 8, "sliding_window": 4096})"},
    {"mixtral", kFastLoop | kExperts | kSharesInF32,
     R"({"num_key_value_heads": 8, "rms_norm_eps": 1e-5})"},
    {"smollm3", kFastLoop, R"({"num_key_value_heads": 4, "use_sliding_window": false})"},
    {"qwen2", kFastLoop, R"({"qkv_bias": true, "use_sliding_window": false})"},
    {"qwen2_vl qwen2_vl_text qwen2_5_vl qwen2_5_vl_text", 0,
     R"({"qkv_bias": true, "use_sliding_window": false, "rms_norm_eps": 1e-5})"},
    {"qwen2_moe", kExperts | kSharedGate, R"({"qkv_bias": true, "use_sliding_window": false})"},
    {"qwen3", kFastLoop, R"({"use_qk_norm": true, "use_sliding_window": false, "head_dim": 128})"},
    {"qwen3_moe", kFastLoop | kExperts, R"({"use_qk_norm": true, "use_sliding_window": false})"},
    {"qwen3_vl_text", 0, R"({"use_qk_norm": true, "head_dim": 128})"},
    {"gemma", kFastLoop | kGainFromOne, R"({"head_dim": 256, "hidden_act": "gelu_pytorch_tanh"})"},
    {"gemma2", kFastLoop | kGainFromOne | kNormsAfter,
     R"({"head_dim": 256, "hidden_activation": "gelu_pytorch_tanh", "query_pre_attn_scalar": 256,
         "sliding_window": 4096, "sliding_window_pattern": 2})"},
    {"gemma3_text", kFastLoop | kGainFromOne | kNormsAfter,
     R"({"head_dim": 256, "hidden_activation": "gelu_pytorch_tanh", "query_pre_attn_scalar": 256,
         "sliding_window": 4096, "sliding_window_pattern": 6, "use_qk_norm": true,
         "num_attention_heads": 8, "num_key_value_heads": 4, "vocab_size": 262208})"},
    {"phi3", kFastLoop | kJoinedQkv | kDenseQueries, R"({"rms_norm_eps": 1e-5})"},
    {"deepseek_v3", kExperts | kSharesInF32 | kDenseQueries,
     R"({"kv_lora_rank": 512, "q_lora_rank": 1536})"},
    {"glm4_moe", kExperts | kSharesInF32 | kDenseQueries,
     R"({"rms_norm_eps": 1e-5, "o_bias": false})"},
    {"gpt_oss", kExperts | kExpertBiases | kDenseQueries,
     R"({"attention_bias": true, "head_dim": 64, "sliding_window": 128,
                                   "sliding_window_pattern": 2, "sinks": true, "rms_norm_eps": 1e-5})"},
    {"gpt2", kPlainMlp | kJoinedQkv | kConv1d, R"({"activation_function": "gelu_new"})"},
    {"gpt_neox", kPlainMlp | kJoinedQkv | kDenseQueries, R"({"hidden_act": "gelu"})"},
    {"bert", kPlainMlp | kEncoder, R"({"hidden_act": "gelu", "layer_norm_eps": 1e-12})"},
    {"roberta xlm-roberta", kPlainMlp | kEncoder,
     R"({"hidden_act": "gelu", "layer_norm_eps": 1e-12, "first_position": 2})"}};

/// One object of the file. Of the keys that a setting has, the first that is there counts, and
/// null is as good as absent.
class Settings {
 public:
  using Keys = std::initializer_list<const char*>;

  explicit Settings(nlohmann::json object) : object_(std::move(object)) {}

  [[nodiscard]] const nlohmann::json* find(Keys keys) const {
    for (const char* key : keys) {
      const auto found = object_.find(key);
      if (found != object_.end() && !found->is_null()) return &*found;
    }
    return nullptr;
  }

  /// Without `otherwise`, the setting is required.
  [[nodiscard]] int64_t size(Keys keys, std::optional<int64_t> otherwise = {},
                             int64_t least = 1) const {
    constexpr int64_t kMost = 1 << 24;  // so that no product of two overflows
    if (find(keys) == nullptr && otherwise) return *otherwise;
    return get<int64_t>(keys, fmt::format("a whole number from {} to {}", least, kMost),
                        [&](const nlohmann::json& value) {
                          return value.is_number() && value >= least && value <= kMost &&
                                 value == value.get<int64_t>();
                        });
  }
  [[nodiscard]] double real(Keys keys, double otherwise) const {
    const auto is_valid = [](const nlohmann::json& value) {
      return value.is_number() && value > 0;
    };
    return find(keys) != nullptr ? get<double>(keys, "a number above 0", is_valid) : otherwise;
  }
  [[nodiscard]] bool flag(Keys keys, bool otherwise = false) const {
    if (find(keys) == nullptr) return otherwise;
    return get<bool>(keys, "true or false", std::mem_fn(&nlohmann::json::is_boolean));
  }
  [[nodiscard]] std::string word(Keys keys, const char* otherwise = nullptr) const {
    if (find(keys) == nullptr && otherwise != nullptr) return otherwise;
    return base::lower_case(
        get<std::string>(keys, "a string", std::mem_fn(&nlohmann::json::is_string)));
  }
  [[nodiscard]] nlohmann::json list(Keys keys) const {
    if (find(keys) == nullptr) return nlohmann::json::array();
    return get<nlohmann::json>(keys, "a list", std::mem_fn(&nlohmann::json::is_array));
  }
  [[nodiscard]] nlohmann::json table(Keys keys) const {
    if (find(keys) == nullptr) return nlohmann::json::object();
    return get<nlohmann::json>(keys, "an object", std::mem_fn(&nlohmann::json::is_object));
  }

 private:
  template <class Value, class IsValid>
  [[nodiscard]] Value get(Keys keys, std::string_view expected, const IsValid& is_valid) const {
    for (const char* key : keys) {
      const nlohmann::json* value = find({key});
      if (value == nullptr) continue;
      if (!is_valid(*value))
        reject("'{}' is {}, but must be {}", key, quote_json(*value), expected);
      return value->get<Value>();
    }
    reject("the key '{}' is missing", *keys.begin());
  }

  nlohmann::json object_;
};

const ModelFamily& family_of(const Settings& settings) {
  const std::string type = settings.word({"model_type"});
  std::vector<std::string_view> known;
  for (const ModelFamily& family : kModelFamilies) {
    for (const std::string_view own : base::split(family.types, ' ')) {
      if (known.emplace_back(own) == type) return family;
    }
  }
  std::vector<std::string> missing;
  for (const char* key : {"hidden_size", "intermediate_size", "num_attention_heads"}) {
    if (settings.find({key}) == nullptr) missing.push_back(base::quote(key));
  }
  reject(
      "aicf does not know the layers of the 'model_type' {}{}{}. Record a run of the model with "
      "AICF_RECORD, or if its layers are those of a known type, name that: {}",
      base::quote(type), missing.empty() ? "" : ", and the file has no ",
      base::list_of(missing, "or"), base::join(known, ", "));
}

std::string activation_of(const Settings& settings) {
  std::string name =
      settings.word({"hidden_activation", "hidden_act", "activation_function"}, "silu");
  if (name == "silu" || name == "gelu" || name == "relu") return name;
  if (name == "swish") return "silu";
  if (name == "gelu_new" || name == "gelu_pytorch_tanh" || name == "gelu_fast") return "gelu_tanh";
  reject("its 'hidden_act' is {}, and aicf has silu, gelu and relu", base::quote(name));
}

int64_t sliding_layers_of(const Settings& settings, int64_t layers) {
  if (const nlohmann::json types = settings.list({"layer_types"}); !types.empty()) {
    return std::min<int64_t>(layers, std::count(types.begin(), types.end(), "sliding_attention"));
  }
  if (const int64_t pattern = settings.size({"sliding_window_pattern"}, 0)) {
    return layers - layers / pattern;
  }
  return std::max<int64_t>(0, layers - settings.size({"max_window_layers"}, 0, 0));
}

ModelConfig::Attention attention_of(const Settings& settings, const ModelConfig& model) {
  ModelConfig::Attention attention{.heads = settings.size({"num_attention_heads", "n_head"})};
  attention.kv_heads = model.has(kPlainMlp)
                           ? attention.heads
                           : settings.size({"num_key_value_heads"}, attention.heads);
  if (attention.heads % attention.kv_heads != 0) {
    reject("'num_attention_heads' must be a multiple of 'num_key_value_heads'");
  }
  if (model.hidden < attention.heads) reject("'num_attention_heads' exceeds 'hidden_size'");
  attention.head_size = settings.size({"head_dim"}, model.hidden / attention.heads);
  attention.value_size = attention.head_size;
  const double rotary_share =
      Settings(settings.table({"rope_parameters"}))
          .real({"partial_rotary_factor"}, settings.real({"partial_rotary_factor"}, 1));
  attention.rotary_size =
      static_cast<int64_t>(static_cast<double>(attention.head_size) * std::min(rotary_share, 1.0));
  attention.kv_rank = settings.size({"kv_lora_rank"}, 0);
  if (attention.kv_rank != 0) {
    attention.q_rank = settings.size({"q_lora_rank"}, 0);
    attention.rotary_size = settings.size({"qk_rope_head_dim"});
    attention.head_size = settings.size({"qk_nope_head_dim"}) + attention.rotary_size;
    attention.value_size = settings.size({"v_head_dim"});
  }
  if (attention.heads * (attention.head_size + attention.value_size) > 1 << 24) {
    reject("'num_attention_heads' times 'head_dim' is too large");
  }
  if (settings.flag({"use_sliding_window"}, true)) {
    attention.window = settings.size({"sliding_window"}, 0, 0);
    if (attention.window != 0) attention.sliding_layers = sliding_layers_of(settings, model.layers);
  }
  attention.scale = std::pow(
      settings.real({"query_pre_attn_scalar"}, static_cast<double>(attention.head_size)), -0.5);
  attention.has_qkv_bias = settings.flag({"qkv_bias", "attention_bias"}, model.has(kPlainMlp));
  attention.has_out_bias = settings.flag({"o_bias", "attention_bias"}, model.has(kPlainMlp));
  attention.has_head_norms = settings.flag({"use_qk_norm"});
  attention.has_sinks = settings.flag({"sinks"});
  return attention;
}

ModelConfig::Experts experts_of(const Settings& settings, const ModelConfig& model) {
  ModelConfig::Experts experts{
      .count = settings.size({"num_local_experts", "num_experts", "n_routed_experts"})};
  experts.top = settings.size({"num_experts_per_tok"});
  experts.size = settings.size({"moe_intermediate_size"}, model.intermediate);
  experts.shared_size = settings.size({"shared_expert_intermediate_size"},
                                      settings.size({"n_shared_experts"}, 0, 0) * experts.size, 0);
  const int64_t first = settings.size({"first_k_dense_replace"}, 0, 0);
  const int64_t step = settings.size({"decoder_sparse_step"}, 1);
  experts.layers = std::max<int64_t>(0, model.layers / step - first / step);
  for (const nlohmann::json& dense : settings.list({"mlp_only_layers"})) {
    const bool is_layer = dense.is_number_integer() && dense >= first && dense < model.layers;
    if (is_layer && (dense.get<int64_t>() + 1) % step == 0 && experts.layers > 0) --experts.layers;
  }
  return experts;
}

void require_bits(const Settings& settings, const char* key, int64_t bits) {
  const int64_t given = settings.size({key}, bits);
  if (given != bits) reject("its '{}' is {}, and aicf reads {}", key, given, bits);
}

ModelConfig::Quantization in_blocks(const Settings& settings, const char* key) {
  const nlohmann::json block = settings.list({key});
  if (block.empty()) return {AICF_F8E4M3, AICF_F32, 128, 128};
  if (block.size() != 2) reject("'{}' must list two lengths", key);
  const auto length = [&](size_t index) {
    return Settings(nlohmann::json::object({{key, block[index]}})).size({key});
  };
  return {AICF_F8E4M3, AICF_F32, length(1), length(0)};
}

int64_t group_of(const Settings& settings) {
  return std::max<int64_t>(0, settings.size({"group_size"}, 128, -1));
}

ModelConfig::Quantization compressed_tensors(const Settings& settings, AicfDtype dtype) {
  const nlohmann::json groups = settings.table({"config_groups"});
  if (groups.size() != 1) reject("'config_groups' must have one scheme, not {}", groups.size());
  const Settings weights(Settings(groups.front()).table({"weights"}));
  const std::string strategy = weights.word({"strategy"});
  const bool is_fp8 = weights.word({"type"}, "int") == "float";
  require_bits(weights, "num_bits", is_fp8 ? 8 : 4);
  if (strategy != "channel" && strategy != (is_fp8 ? "block" : "group")) {
    reject("its 'strategy' is {}, which aicf does not read", base::quote(strategy));
  }
  if (strategy == "block") return in_blocks(weights, "block_structure");
  if (is_fp8) return {AICF_F8E4M3, AICF_F32, 0};
  const nlohmann::json* order = weights.find({"actorder"});
  return {.weight = AICF_U4,
          .scales = dtype,
          .group = strategy == "group" ? group_of(weights) : 0,
          .has_zeros = !weights.flag({"symmetric"}, true),
          .reorders = order != nullptr && (*order == "group" || *order == "dynamic")};
}

ModelConfig::Quantization quantization_of(const Settings& settings, AicfDtype dtype) {
  const std::string method = settings.word({"quant_method"});
  if (method == "fp8") return in_blocks(settings, "weight_block_size");
  if (method == "compressed-tensors") return compressed_tensors(settings, dtype);
  if (method != "gptq" && method != "awq") {
    reject(
        "its 'quant_method' is {}, and aicf reads gptq, awq, fp8 and compressed-tensors; "
        "without this key, the weights are taken as floats",
        base::quote(method));
  }
  require_bits(settings, "bits", 4);
  return {.weight = AICF_U4,
          .scales = AICF_F16,
          .group = group_of(settings),
          .has_zeros = method == "awq" || !settings.flag({"sym"}, true),
          .reorders = settings.flag({"desc_act"}) && group_of(settings) != 0};
}

/// The language model's own settings lie over those of the whole.
nlohmann::json language_settings(const nlohmann::json& whole) {
  nlohmann::json own = Settings(whole).table({"text_config"});
  if (own.empty()) return whole;
  for (const char* key : {"model_type", "dtype", "torch_dtype", "quantization_config"}) {
    if (whole.contains(key) && own[key].is_null()) own[key] = whole[key];
  }
  if (own["model_type"] != "llama" && own["model_type"] != "mistral") return own;
  // LLaVA leaves out the sizes of these two where they are those of 7 billion parameters.
  nlohmann::json sizes = {{"hidden_size", 4096},
                          {"intermediate_size", own["model_type"] == "llama" ? 11008 : 14336},
                          {"num_hidden_layers", 32},
                          {"num_attention_heads", 32},
                          {"vocab_size", 32000}};
  sizes.update(own);
  return sizes;
}

}  // namespace

ModelConfig parse_model_config(std::string_view text) {
  const nlohmann::json given = language_settings(parse_json_object(text));
  const ModelFamily& family = family_of(Settings(given));
  nlohmann::json merged = parse_json_object(family.defaults);
  merged.update(given);
  const Settings settings(merged);

  ModelConfig model{.traits = family.traits};
  model.hidden = settings.size({"hidden_size", "n_embd"});
  model.layers = settings.size({"num_hidden_layers", "n_layer"});
  model.intermediate = model.has(kConv1d) ? settings.size({"n_inner"}, 4 * model.hidden)
                                          : settings.size({"intermediate_size"});
  model.vocabulary = settings.size({"vocab_size"});
  model.most_tokens = settings.size({"max_position_embeddings", "n_positions"}, INT64_MAX);
  model.most_tokens =
      std::max<int64_t>(1, model.most_tokens - settings.size({"first_position"}, 0));
  model.eps = settings.real({"rms_norm_eps", "layer_norm_eps", "layer_norm_epsilon"},
                            model.has(kPlainMlp) ? 1e-5 : 1e-6);
  model.activation = activation_of(settings);
  model.has_mlp_bias = settings.flag({"mlp_bias"}, model.has(kPlainMlp));
  model.attention = attention_of(settings, model);
  if (model.has(kExperts)) model.experts = experts_of(settings, model);
  const std::string dtype = settings.word({"dtype", "torch_dtype"}, "float32");
  model.dtype = within("'dtype'", [&] { return base::parse_dtype(dtype); });
  if (!base::is_float(model.dtype)) reject("its 'dtype' is {}, not a float", base::quote(dtype));
  if (const nlohmann::json table = settings.table({"quantization_config"}); !table.empty()) {
    model.quantization = within("'quantization_config'",
                                [&] { return quantization_of(Settings(table), model.dtype); });
  }
  return model;
}

}  // namespace aicf::formats
