// aicf.next_token: a token from each row of logits, as Transformers would choose it.
#include "next_token_reference.hpp"
#include "order.hpp"

namespace aicf::decode {
namespace {

constexpr const char* kNextTokenSignature = R"(
  logits: T[b, v], seen?: bool[b, v], noise?: f32[b, v] filled,
  penalty: float = 1 runtime, temperature: float = 1 runtime, top_k: int = 0 runtime,
  top_p: float = 1 runtime
  -> token: i64[b];
  T: f32|f16|bf16; v > 0; v < 2147483648; sizes(b, v); varying(b); flops = 16 * b * v)";

struct NextTokenOp {
  void infer(const Call& call, sdk::Inference& /*result*/) const {
    call.attr<NextToken::Attr>().check();
  }

  void reference(const Call& call, const sdk::Reference& query) const {
    const NextToken view = NextToken::of(call);
    query.answer([&](int64_t row) { return expected_token(view, row); });
  }

  void fill(const Call& call, uint32_t input, uint64_t seed) const {
    const Matrix noise = matrix_of(call, input);
    sdk::Random random(seed);
    for (int64_t row = 0; row < noise.rows; ++row) {
      for (int64_t i = 0; i < noise.columns; ++i) {
        write(noise, row, i, 0x1p-24 - std::log(1 - random.fraction()));
      }
    }
  }
};

/// Top-p keeps a token if those that sort above it have less than that share of the mass. So the
/// best draw is tested, and if it fails, the best of those above it. Nothing needs sorting.
class Draw {
 public:
  Draw(const NextToken& call, int64_t row, std::span<const float> scores, float largest)
      : call_(&call), row_(row), scores_(scores), largest_(largest) {}

  /// Among the scores from `least` on.
  [[nodiscard]] uint32_t token(float least) const {
    const Best all = best_from(uint64_t{key_of(least)} << 32);
    uint32_t token = index_in(all.rank);
    while (call_->attr.top_p < 1) {
      const Best above = best_from(place_of(token) + 1);
      if (above.rank == 0 || above.mass < call_->attr.top_p * all.mass) break;
      token = index_in(above.rank);
    }
    return token;
  }

 private:
  struct Best {
    uint64_t rank = 0;
    double mass = 0;  // of all that it was chosen from
  };

  /// In a stable ascending sort.
  [[nodiscard]] uint64_t place_of(uint32_t i) const {
    return uint64_t{key_of(scores_[i])} << 32 | i;
  }

  [[nodiscard]] Best best_from(uint64_t place) const {
    Best best;
    for (uint32_t i = 0; i < scores_.size(); ++i) {
      if (place_of(i) < place || std::isinf(scores_[i])) continue;
      const float mass = std::exp(scores_[i] - largest_);
      best.mass += mass;
      best.rank =
          std::max(best.rank, ranked(mass / static_cast<float>(read(call_->noise, row_, i)), i));
    }
    return best;
  }

  const NextToken* call_;
  int64_t row_;
  std::span<const float> scores_;
  float largest_;
};

uint32_t token_of(const NextToken& call, int64_t row, std::span<float> scores,
                  std::span<float> spare) {
  const auto penalty = static_cast<float>(call.attr.penalty);
  uint64_t best = 0;
  for (uint32_t i = 0; i < scores.size(); ++i) {
    auto score = static_cast<float>(read(call.logits, row, i));
    if (call.seen.present() && read(call.seen, row, i) != 0) {
      score = score < 0 ? score * penalty : score / penalty;
    }
    scores[i] = score / static_cast<float>(call.attr.temperature);
    best = std::max(best, ranked(scores[i], i));
  }
  if (!call.noise.present() || !std::isfinite(value_in(best))) return index_in(best);
  float least = -INFINITY;
  if (call.attr.top_k != 0) {
    std::ranges::copy(scores, spare.begin());
    std::ranges::nth_element(spare, spare.end() - call.attr.top_k);
    least = *(spare.end() - call.attr.top_k);
  }
  return Draw(call, row, scores, value_in(best)).token(least);
}

struct NextTokenOnCpu : sdk::Variant {
  [[nodiscard]] sdk::Support supported(const Call& /*call*/) const override {
    return AICF_PRIORITY_GENERIC;
  }

  [[nodiscard]] uint64_t query_workspace(const Call& call) const override {
    return 2 * call.input(NextToken::kLogits).shape[1] * sizeof(float);
  }

  void launch(const Call& call) const override {
    const NextToken view = NextToken::of(call);
    const auto count = static_cast<size_t>(view.logits.columns);
    const std::span room(static_cast<float*>(call.workspace()), 2 * count);
    for (int64_t row = 0; row < view.logits.rows; ++row) {
      write(view.token, 0, row, token_of(view, row, room.first(count), room.last(count)));
    }
  }
};

}  // namespace

void add_next_token(sdk::Plugin& plugin) {
  plugin.add_op(sdk::make_op(
      NextTokenOp{},
      {.name = NextToken::kOp,
       .description = "the best token of each row, or with noise a sampled one",
       .signature = kNextTokenSignature,
       .samples = {"bf16:3x5000", "f16:8x1001 seen=bool:8x1001 penalty=1.3",
                   "bf16:9x2048 noise=f32:9x2048 temperature=0.25",
                   "bf16:16x9000 noise=f32:16x9000 top_k=20",
                   "f32:12x777 seen=bool:12x777 noise=f32:12x777 penalty=1.1 top_p=0.4",
                   "bf16:9x3072 noise=f32:9x3072 temperature=0.7 top_k=50 top_p=0.6"}}));
  plugin.add<NextTokenOnCpu>({.name = "next_token_cpu",
                              .op = NextToken::kOp,
                              .flags = kFlags,
                              .understands = NextToken::kFeatures});
}

}  // namespace aicf::decode
