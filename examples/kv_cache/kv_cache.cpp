// A plugin that adds an op with an in-out operand, integer indices and a run-time attribute.
//
//   aicf run example.kv_cache_update bf16:8x512x128 bf16:4x128 i32:4 --attr position=7
//       --plugin build/examples/kv_cache.so
#include "kv_cache.hpp"

#include <aicf/sdk/op.hpp>
#include <numeric>
#include <random>
#include <unordered_map>

using namespace aicf::sdk;

namespace kv_cache {
namespace {

constexpr const char* kSignature = R"(
  cache: T[sequences, capacity, width] inout, values: T[tokens, width], slots: i32[tokens] index,
  position: int = 0 runtime -> ;
  sizes(tokens, width); varying(tokens))";

struct Update {
  /// Most of the cache is not touched.
  void infer(const Call& call, Inference& result) const {
    const auto& values = call.input(kValues);
    result.set_bytes(2.0 * dtype_size(values.dtype), {values.shape[0], values.shape[1]});
  }

  /// Noise would make slots that collide. These differ, and some are out of range.
  void fill(const Call& call, uint32_t /*input*/, uint64_t seed) const {
    const auto& slots = call.input(kSlots);
    std::vector<int64_t> choices(std::max(call.input(kCache).shape[0], slots.shape[0]));
    std::iota(choices.begin(), choices.end(), 0);
    std::shuffle(choices.begin(), choices.end(), std::mt19937_64(seed));
    if (slots.shape[0] > 2) choices[1] = -1;
    // Tokens that share their one slot, by a stride of 0, must all be skipped.
    const bool shared = slots.shape[0] > 1 && slots.stride[0] == 0;
    for (int64_t token = 0; token < slots.shape[0]; ++token) {
      store(slots, token, shared ? -1 : static_cast<double>(choices[token]));
    }
  }

  void reference(const Call& call, const Reference& query) const {
    const auto& cache = call.input(kCache);
    const int64_t capacity = cache.shape[1];
    const int64_t width = cache.shape[2];
    std::unordered_map<int64_t, int64_t> token_in_slot;
    for (int64_t token = 0; token < call.input(kSlots).shape[0]; ++token) {
      token_in_slot[static_cast<int64_t>(load(call.input(kSlots), token))] = token;
    }
    query.answer([&](int64_t index) -> Expected {
      const auto token = token_in_slot.find(index / width / capacity);
      if (token == token_in_slot.end() || index / width % capacity != call.attr<Attr>().position) {
        return {load(cache, index), 0};
      }
      return {load(call.input(kValues), token->second * width + index % width), 0};
    });
  }
};

struct OnCpu : Variant {
  [[nodiscard]] Support supported(const Call& /*call*/) const override {
    return AICF_PRIORITY_FALLBACK;
  }

  void launch(const Call& call) const override {
    const auto& cache = call.input(kCache);
    const int64_t capacity = cache.shape[1];
    const int64_t width = cache.shape[2];
    const int64_t position = call.attr<Attr>().position;
    if (position < 0 || position >= capacity) return;
    for (int64_t token = 0; token < call.input(kSlots).shape[0]; ++token) {
      const auto slot = static_cast<int64_t>(load(call.input(kSlots), token));
      if (slot < 0 || slot >= cache.shape[0]) continue;
      for (int64_t i = 0; i < width; ++i) {
        store(cache, (slot * capacity + position) * width + i,
              load(call.input(kValues), token * width + i));
      }
    }
  }
};

void define(Plugin& plugin) {
  plugin.add_op(make_op(Update{}, {.name = kOp,
                                   .description = "cache[slots[i], position, :] = values[i, :]",
                                   .signature = kSignature,
                                   .samples = {"bf16:8x16x128 bf16:4x128 i32:4 position=7",
                                               "f32:3x5x46 f32:3x46 i32:3",
                                               "f16:6x2x33 f16:33x2.T i32:2 position=1"}}));
  plugin.add<OnCpu>(
      {.name = "cpu", .op = kOp, .flags = AICF_VARIANT_DETERMINISTIC, .understands = "position"});
#ifdef WITH_CUDA
  add_cuda_variant(plugin);
#endif
}

}  // namespace
}  // namespace kv_cache

AICF_DEFINE_PLUGIN("kv_cache", "An example of an op that updates an operand", kv_cache::define)
