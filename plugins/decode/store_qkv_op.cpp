// aicf.store_qkv: all that lies between the projections of a token and its attention.
#include "heads.hpp"
#include "norm.hpp"

namespace aicf::decode {
namespace {

constexpr const char* kStoreSignature = R"(
  q: T[b, n], k: T[b, hk * d], v: T[b, hk * d], cos: T[p, r], sin: T[p, r],
  positions: i32[b] index, lengths: i32[b] index,
  k_cache: T[b, hk, s, d] inout, v_cache: T[b, hk, s, d] inout, q_gain?: T[d], k_gain?: T[d],
  eps: float = 1e-5, gain_offset: float = 0
  -> q_out: T[b, n / d, 1, d];
  T: f32|f16|bf16; d > 0; p > 0;
  n % d == 0 else "q must hold whole heads";
  r % 2 == 0 else "the tables must have an even length";
  r <= d else "the tables must be no longer than a head";
  sizes(b, n, hk, d); varying(b); flops = 7 * b * (n + hk * d))";

/// One of q, k and v.
struct Part {
  const Matrix* from;
  const Cache* to;
  Gain gain;
  int64_t heads;
  int64_t turned;  // elements of a head
  bool is_cached;
};

std::array<Part, 3> parts_of(const StoreQkv& store) {
  const Heads& heads = store.heads;
  return {{{&store.q, &heads.q_out, heads.q_gain, heads.q_heads, heads.cos.columns, false},
           {&store.k, &heads.k_cache, heads.k_gain, heads.kv_heads, heads.cos.columns, true},
           {&store.v, &heads.v_cache, {}, heads.kv_heads, 0, true}}};
}

/// Element `i` of a head turns with `partner`, which takes `sign`.
struct Turn {
  int64_t partner;
  double sign;

  Turn(int64_t i, int64_t turned)
      : partner(i < turned / 2 ? i + turned / 2 : i - turned / 2), sign(i < turned / 2 ? -1 : 1) {}
};

/// A kernel may round a normed head to its dtype before it turns it.
sdk::Expected perhaps_rounded(sdk::Expected x, AicfDtype dtype) {
  if (!sdk::is_half(dtype) || !std::isfinite(x.value)) return x;
  sdk::Arithmetic half =
      sdk::Arithmetic::of(dtype == AICF_F16 ? AICF_PRECISION_F16 : AICF_PRECISION_BF16, dtype);
  half.smallest *= half.roundoff;  // it keeps subnormal numbers
  return half.rounded(x.value, x.error_bound);
}

struct StoreQkvOp {
  void reference(const Call& call, const sdk::Reference& query) const {
    const StoreQkv store = StoreQkv::of(call);
    const Heads& heads = store.heads;
    const bool is_cache = query.operand() <= StoreQkv::kVCache;
    const Part part = parts_of(store)[is_cache ? 1 + query.operand() - StoreQkv::kKCache : 0];
    const int64_t slots = is_cache ? heads.slots : 1;
    const auto arithmetic = sdk::Arithmetic::of(query.precision(), store.q.dtype);
    auto scale_of = remembering([&](int64_t head) {
      return sdk::row_scale(
          read(*part.from, head / part.heads, head % part.heads * heads.length, heads.length),
          {0, 0}, part.gain.eps, arithmetic);
    });
    query.answer([&](int64_t index) -> sdk::Expected {
      const int64_t i = index % heads.length;
      const int64_t head = index / heads.length / slots;
      const int64_t row = head / part.heads;
      if (is_cache && index / heads.length % slots != heads.slot_of(row)) {
        return {sdk::load(call.input(query.operand()), index), 0};
      }
      const auto element = [&](int64_t column) -> sdk::Expected {
        const double x = read(*part.from, row, head % part.heads * heads.length + column);
        if (!part.gain.present()) return {x, 0};
        return expected_norm(x, scale_of(head), part.gain, column, arithmetic);
      };
      if (i >= part.turned) return element(i);
      const auto product = [&](int64_t column, const Matrix& table, double sign) {
        const sdk::Expected x = element(column);
        return arithmetic.multiply(
            part.gain.present() ? perhaps_rounded(x, table.dtype) : x,
            {sign * read(table, heads.table_row(heads.positions.at(row)), i), 0});
      };
      const Turn turn(i, part.turned);
      return arithmetic.add(product(i, heads.cos, 1), product(turn.partner, heads.sin, turn.sign));
    });
  }

  void fill(const Call& call, uint32_t input, uint64_t seed) const {
    fill_positions_or_lengths<StoreQkv>(call, input, seed);
  }

  void cost(const Call& call, sdk::Inference& result) const {
    count_touched_bytes<StoreQkv>(call, result);
  }
};

void store_head(const Heads& heads, const Part& part, int64_t row, int64_t head, int64_t slot) {
  const auto x = [&](int64_t i) { return read(*part.from, row, head * heads.length + i); };
  double squares = 0;
  for (int64_t i = 0; i < heads.length && part.gain.present(); ++i) squares += x(i) * x(i);
  const double scale = norm_scale(squares, heads.length, part.gain);
  const auto normed = [&](int64_t i) {
    if (!part.gain.present()) return x(i);
    return x(i) * scale * (part.gain.offset + read(part.gain.values, 0, i));
  };
  const int64_t position = heads.table_row(heads.positions.at(row));
  const Cache& to = *part.to;
  for (int64_t i = 0; i < heads.length; ++i) {
    double value = normed(i);
    if (i < part.turned) {
      const Turn turn(i, part.turned);
      value = value * read(heads.cos, position, i) +
              turn.sign * normed(turn.partner) * read(heads.sin, position, i);
    }
    sdk::store_element(part.from->dtype, to.data, to.offset(row, head, slot) + i * to.stride,
                       value);
  }
}

void run_store_qkv(const StoreQkv& store) {
  for (const Part& part : parts_of(store)) {
    for (int64_t row = 0; row < store.heads.rows; ++row) {
      const int64_t slot = part.is_cached ? store.heads.slot_of(row) : 0;
      for (int64_t head = 0; head < part.heads && slot >= 0; ++head) {
        store_head(store.heads, part, row, head, slot);
      }
    }
  }
}

}  // namespace

void add_store_qkv(sdk::Plugin& plugin) {
  plugin.add_op(sdk::make_op(
      StoreQkvOp{},
      {.name = StoreQkv::kOp,
       .description = "norms and turns the heads of q and k, and writes k and v to their caches",
       .signature = kStoreSignature,
       .samples = {"bf16:3x512 bf16:3x256 bf16:3x256 bf16:9x128 bf16:9x128 i32:3 i32:3 "
                   "bf16:3x2x4x128 bf16:3x2x4x128",
                   "f16:8x192 f16:8x64 f16:8x64 f16:5x48 f16:5x48 i32:8 i32:8 f16:8x1x3x64 "
                   "f16:8x1x3x64 q_gain=f16:64 k_gain=f16:64 eps=1e-6 gain_offset=1",
                   "f32:2x30 f32:2x20 f32:2x20 f32:7x2 f32:7x2 i32:2 i32:2 f32:2x2x10x3.T "
                   "f32:2x2x3x10 k_gain=f32:10"}}));
  plugin.add<OnCpu<StoreQkv, run_store_qkv>>({.name = "store_qkv_cpu",
                                              .op = StoreQkv::kOp,
                                              .flags = kFlags,
                                              .understands = StoreQkv::kFeatures});
}

}  // namespace aicf::decode
