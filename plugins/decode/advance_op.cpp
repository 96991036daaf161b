// aicf.advance: the bookkeeping between two steps, and the embedding that the next one starts from.
#include "advance.hpp"
#include "heads.hpp"

namespace aicf::decode {
namespace {

constexpr const char* kAdvanceSignature = R"(
  token: i64[b] index, table: T[v, h], tokens: i64[b, s] inout, positions: i32[b] inout,
  lengths: i32[b] inout index, ends?: i64[e] filled, finished?: bool[b] inout,
  seen?: bool[b, w] inout, pad: int = 0, scale: float = 1
  -> x: T[b, h];
  T: f32|f16|bf16; v > 0; sizes(b, h); varying(b); flops = b * h)";

struct AdvanceOp {
  void reference(const Call& call, const sdk::Reference& query) const {
    const Advance view = Advance::of(call);
    const auto token_in = [&](int64_t row) {
      const bool is_finished = view.finished.present() && read(view.finished, 0, row) != 0;
      return is_finished ? static_cast<double>(view.pad) : read(view.token, 0, row);
    };
    query.answer([&](int64_t index) -> sdk::Expected {
      if (query.operand() > Advance::kSeen) {
        const double token = std::clamp(token_in(index / view.x.columns), 0.0,
                                        static_cast<double>(view.table.rows - 1));
        const double x = read(view.table, static_cast<int64_t>(token), index % view.x.columns);
        return {static_cast<float>(x) * view.scale, 0};
      }
      const TensorDesc& updated = call.input(query.operand());
      const double before = sdk::load(updated, index);
      const int64_t row = updated.ndim == 1 ? index : index / updated.shape[1];
      const auto column = static_cast<double>(index % sdk::broadcast_length(updated, 1));
      switch (query.operand()) {
        case Advance::kTokens:
          return {column == read(view.lengths, 0, row) ? token_in(row) : before, 0};
        case Advance::kSeen: return {column == token_in(row) ? 1 : before, 0};
        case Advance::kFinished: {
          const auto ends = read(view.ends, 0, 0, view.ends.present() ? view.ends.columns : 0);
          return {std::ranges::count(ends, token_in(row)) != 0 ? 1 : before, 0};
        }
        default: return {before + 1, 0};
      }
    });
  }

  /// Some of the ends are among the tokens.
  void fill(const Call& call, uint32_t input, uint64_t seed) const {
    const int64_t end = input == Advance::kLengths ? call.input(Advance::kTokens).shape[1]
                                                   : call.input(Advance::kTable).shape[0];
    fill_indices(call, input, seed, 0, end);
    const TensorDesc& token = call.input(Advance::kToken);
    if (input != Advance::kEnds || token.shape[0] == 0) return;
    sdk::Random random(seed);
    for (int64_t i = call.input(input).shape[0] - 1; i >= 0; i -= 2) {
      sdk::store(call.input(input), i, sdk::load(token, random.below(token.shape[0])));
    }
  }

  void cost(const Call& call, sdk::Inference& result) const {
    result.set_bytes(2 * bytes_of(call.output()), {});
  }
};

void run_advance(const Advance& view) {
  for (int64_t row = 0; row < view.x.rows; ++row) {
    const RowState state(view, row);
    state.advance(view, row);
    for (int64_t i = 0; i < view.x.columns; ++i) {
      write(view.x, row, i,
            static_cast<float>(read(view.table, state.table_row(view), i)) * view.scale);
    }
  }
}

}  // namespace

void add_advance(sdk::Plugin& plugin) {
  plugin.add_op(sdk::make_op(
      AdvanceOp{},
      {.name = Advance::kOp,
       .description = "records each row's token, moves the row on, and gives the token's embedding",
       .signature = kAdvanceSignature,
       .samples = {
           "i64:3 bf16:50x576 i64:3x7 i32:3 i32:3",
           "i64:9 f16:20x64 i64:5x9.T i32:9 i32:9 ends=i64:3 finished=bool:9 seen=bool:9x20 "
           "pad=4 scale=45.25",
           "i64:5 f32:11x46 i64:5x4 i32:5 i32:5 finished=bool:5 pad=-1"}}));
  plugin.add<OnCpu<Advance, run_advance>>({.name = "advance_cpu",
                                           .op = Advance::kOp,
                                           .flags = kFlags,
                                           .understands = Advance::kFeatures});
}

}  // namespace aicf::decode
