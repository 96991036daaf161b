// Attention on tensor cores, in f16 and bf16. Each variant has a kernel for each size of head.
#include <aicf/sdk.hpp>
#include <aicf/sdk/priority.hpp>

#include "kernels.hpp"
#include "obstacles.hpp"

namespace aicf::attention {
namespace {

struct Choice {
  Kernel kernel;
  Plan plan;
};

struct PreparedAttention : sdk::Prepared, Choice {};

class AttentionVariant : public sdk::Variant {
 public:
  [[nodiscard]] sdk::Support supported(const sdk::Call& call) const override {
    if (auto reason = common_obstacle(call); !reason.empty()) return sdk::unsupported(reason);
    if (auto reason = obstacle(call); !reason.empty()) return sdk::unsupported(reason);
    return call.any_batch() ? AICF_PRIORITY_TUNED
                            : sdk::priority_for(choose(call).plan.microseconds);
  }

  [[nodiscard]] std::unique_ptr<sdk::Prepared> prepare(const sdk::Call& call) const override {
    auto state = std::make_unique<PreparedAttention>();
    static_cast<Choice&>(*state) = choose(call);
    state->kernel.load(call, state->plan);
    return state;
  }

  [[nodiscard]] uint64_t query_workspace(const sdk::Call& call) const override {
    const Plan& plan = call.prepared<PreparedAttention>().plan;
    return wgmma_workspace(call, plan) + decode_workspace(call, plan);
  }

  void launch(const sdk::Call& call) const override {
    const auto& state = call.prepared<PreparedAttention>();
    state.kernel.launch(call, state.plan);
  }

 private:
  [[nodiscard]] virtual std::string obstacle(const sdk::Call& /*call*/) const { return ""; }
  [[nodiscard]] virtual Choice choose(const sdk::Call& call) const = 0;
};

/// The kernels for the smallest size of head that fits, the fastest first.
template <class MakePlan>
std::vector<Choice> rank(const std::vector<PrefillKernel>& kernels, const sdk::Call& call,
                         MakePlan make_plan) {
  const sdk::Attention attention(call);
  std::vector<Choice> found;
  int size = 0;
  for (const auto& [shape, kernel] : kernels) {
    if (shape.d < attention.d || shape.dv < attention.dv) continue;
    if (!takes(shape.masks, attention.mask.dtype)) continue;
    if (size != 0 && shape.d != size) break;
    size = shape.d;
    found.push_back({kernel, make_plan(shape)});
  }
  std::ranges::stable_sort(found, {}, [](const Choice& one) { return one.plan.microseconds; });
  return found;
}

/// Its second tactic is the next best tile, or if there is none, the other way to hand out jobs.
class WgmmaPrefill : public AttentionVariant {
  [[nodiscard]] std::string obstacle(const sdk::Call& call) const override {
    return wgmma_obstacle(call);
  }

  [[nodiscard]] Choice choose(const sdk::Call& call) const override {
    const auto ranked = [&](bool other_way) {
      return rank(wgmma_prefill_kernels(), call, [&](const PrefillShape& shape) {
        return plan_wgmma_prefill(call, shape, other_way);
      });
    };
    const std::vector<Choice> choices = ranked(false);
    return call.tactic() < choices.size() ? choices[call.tactic()] : ranked(true).front();
  }
};

class MmaPrefill : public AttentionVariant {
  [[nodiscard]] Choice choose(const sdk::Call& call) const override {
    const auto make_plan = [&](const PrefillShape& shape) { return plan_mma_prefill(call, shape); };
    return rank(mma_prefill_kernels(), call, make_plan).front();
  }
};

/// Its tactics are the first four ways of Splitting.
class Decode : public AttentionVariant {
 public:
  explicit Decode(bool is_invariant) : is_invariant_(is_invariant) {}

 private:
  [[nodiscard]] std::string obstacle(const sdk::Call& call) const override {
    if (call.tactic() == 0) return "";
    const Plan own = plan_decode(call, Splitting::kBest);
    const Plan other = choose(call).plan;
    const bool differs = other.splits != own.splits || other.in_cluster != own.in_cluster;
    return differs ? "" : "splits the keys as the first tactic does";
  }

  [[nodiscard]] Choice choose(const sdk::Call& call) const override {
    Plan plan = plan_decode(
        call, is_invariant_ ? Splitting::kFixed : static_cast<Splitting>(call.tactic()));
    // The estimate leaves out how its clusters crowd together.
    if (is_invariant_) plan.microseconds *= 1.2;
    return {decode_kernel(padded_head_size(sdk::Attention(call))), plan};
  }

  bool is_invariant_;
};

/// For each size of head: many jobs of several tiles, uneven lengths, and pages.
std::vector<std::string> samples_for(bool is_decode) {
  std::vector<std::string> samples;
  for (const char* size : {"64", "96", "128", "256"}) {
    const auto sample = [&](const char* q, const char* cache, const char* rest) {
      const char* dtype = samples.size() % 2 == 0 ? "bf16:" : "f16:";
      samples.push_back(base::cat(dtype, q, "x", size, " ", dtype, cache, "x", size, " ", dtype,
                                  cache, "x", size, " ", rest));
    };
    sample(is_decode ? "3x8x1" : "3x24x300", is_decode ? "3x2x1100" : "3x6x420", "causal=true");
    sample(is_decode ? "2x7x5" : "3x7x150", "40x1x16",
           is_decode ? "k_starts=i32:2 k_lengths=i32:2 page_table=i32:2x45 causal=true"
                     : "k_starts=i32:3 k_lengths=i32:3 page_table=i32:3x20 causal=true");
    sample(is_decode ? "1x12x14" : "1x36x500", "4x3x600",
           "k_lengths=i32:4 q_offsets=i32:5 window=300");
  }
  if (is_decode) return samples;
  // The tiles for short sequences, long ones, values narrower than their keys, and bool masks.
  samples.emplace_back("f16:12x12x197x64 f16:12x12x197x64 f16:12x12x197x64");
  samples.emplace_back("bf16:2x32x768x64 bf16:2x8x1000x64 bf16:2x8x1000x64");
  samples.emplace_back("bf16:2x8x300x192 bf16:2x8x300x192 bf16:2x8x300x128 causal=true");
  for (const char* size : {"64", "128", "256"}) {
    const std::string cache = base::cat(" f16:2x2x300x", size);
    samples.push_back(base::cat("f16:2x4x140x", size, cache, cache, " mask=bool:2x1x140x300"));
  }
  return samples;
}

sdk::VariantInfo describe(const char* name, bool is_decode, uint32_t tactics, uint32_t flags = 0) {
  return {.name = name,
          .op = "attention",
          .device = AICF_DEVICE_CUDA,
          .flags = AICF_VARIANT_DETERMINISTIC | sdk::kNoDeviceState | flags,
          .understands = sdk::kAttentionFeatures,
          .samples = samples_for(is_decode),
          .tactics = tactics};
}

void define(sdk::Plugin& plugin) {
  plugin.add<WgmmaPrefill>(describe("wgmma_prefill", false, 2));
  plugin.add<MmaPrefill>(describe("mma_prefill", false, 1));
  plugin.add<Decode>(describe("decode", true, 4), /*is_invariant=*/false);
  plugin.add<Decode>(describe("decode_invariant", true, 1, AICF_VARIANT_BATCH_INVARIANT),
                     /*is_invariant=*/true);
}

}  // namespace
}  // namespace aicf::attention

AICF_DEFINE_PLUGIN("attention", "Attention on tensor cores: prefill, and dense or paged decode",
                   aicf::attention::define)
