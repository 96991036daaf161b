#include "next_token_reference.hpp"

#include <aicf/sdk/sum.hpp>

namespace aicf::decode {
namespace {

constexpr double kRoundoff = 0x1p-24;

struct Token {
  int64_t index;
  double logit;
  bool is_penalised;
  double score;
  double error = 0;  // of the score in f32

  /// Whether f32 may put the two in another order, or make them equal.
  [[nodiscard]] bool is_rival_of(const Token& other) const {
    if (logit == other.logit && (is_penalised == other.is_penalised || logit == 0)) return false;
    return std::abs(score - other.score) <= error + other.error;
  }
};

std::vector<Token> tokens_of(const NextToken& call, int64_t row) {
  std::vector<Token> tokens;
  for (const double logit : read(call.logits, row, 0, call.logits.columns)) {
    const int64_t index = std::ssize(tokens);
    const bool is_penalised =
        call.attr.penalty != 1 && call.seen.present() && read(call.seen, row, index) != 0;
    double score = logit;
    if (is_penalised) score = logit < 0 ? logit * call.attr.penalty : logit / call.attr.penalty;
    const bool overflows = std::abs(score) > FLT_MAX;
    Token& token =
        tokens.emplace_back(Token{index, logit, is_penalised, score / call.attr.temperature});
    if (!std::isfinite(logit) || (!is_penalised && call.attr.temperature == 1)) continue;
    token.error = overflows || std::abs(token.score) > FLT_MAX
                      ? sdk::kUndetermined
                      : 5 * kRoundoff * std::abs(token.score) + FLT_MIN;
  }
  return tokens;
}

bool has_rival(std::span<const Token> tokens, const Token& token) {
  return std::ranges::any_of(tokens, [&](const Token& other) { return token.is_rival_of(other); });
}

/// The tokens that may be drawn, of which the first `surely` are so in any arithmetic.
struct Kept {
  std::span<const Token> tokens;
  size_t surely;
  bool is_open = false;
};

/// `error` is that of any token's mass, as a share.
Kept filtered(std::vector<Token>& all, const NextToken::Attr& attr, double error) {
  if (attr.top_k == 0 && attr.top_p == 1) return {all, all.size()};
  std::ranges::sort(all, std::greater(),
                    [](const Token& one) { return std::pair(one.score, one.index); });
  std::span<const Token> tokens = all;
  bool is_open = false;
  if (attr.top_k != 0) {
    const Token& last = all[attr.top_k - 1];
    is_open = has_rival(all, last);
    tokens = tokens.first(
        std::ranges::count_if(all, [&](auto& one) { return one.score >= last.score; }));
  }
  if (attr.top_p == 1) return {tokens, tokens.size(), is_open};

  const auto mass = [&](const Token& token) { return std::exp(token.score - all[0].score); };
  double total = 0;
  for (const Token& token : tokens) total += mass(token);
  const auto count_within = [&](double share) {
    size_t count = 1;
    for (double above = mass(all[0]); count < tokens.size() && above < share * total; ++count) {
      above += mass(tokens[count]);
    }
    return count;
  };
  error = 2 * (error + kRoundoff * sdk::scattered_roundings(static_cast<double>(tokens.size())));
  const size_t surely = count_within(attr.top_p - error);
  const size_t perhaps = count_within(attr.top_p + error);
  is_open =
      is_open || has_rival(tokens, tokens[surely - 1]) || has_rival(tokens, tokens[perhaps - 1]);
  return {tokens.first(perhaps), surely, is_open};
}

sdk::Expected token_at(int64_t index, bool is_open) {
  return {static_cast<double>(index), is_open ? sdk::kUndetermined : 0};
}

}  // namespace

sdk::Expected expected_token(const NextToken& call, int64_t row) {
  std::vector<Token> all = tokens_of(call, row);
  const auto nan =
      std::ranges::find_if(all, [](const Token& one) { return std::isnan(one.score); });
  if (nan != all.end()) return token_at(nan->index, false);
  const Token best = *std::ranges::max_element(all, {}, &Token::score);
  const double largest_error = std::ranges::max(all, {}, &Token::error).error;
  if (!call.noise.present() || !std::isfinite(best.score)) {
    return token_at(best.index, has_rival(all, best));
  }

  // Tokens whose mass f32 still holds lie within 104 of the best, and each exponential errs by
  // four roundings for each unit of that distance.
  const double error = 2 * largest_error + kRoundoff * (4 * 104 + 16);
  const Kept kept = filtered(all, call.attr, error);
  std::vector<double> ratios;
  for (const Token& token : kept.tokens) {
    ratios.push_back(token.score - best.score - std::log(read(call.noise, row, token.index)));
  }
  const auto drawn = static_cast<size_t>(std::ranges::max_element(ratios) - ratios.begin());
  const auto is_near = [&](double ratio) { return ratios[drawn] - ratio <= 2 * error; };
  return token_at(kept.tokens[drawn].index, kept.is_open || drawn >= kept.surely ||
                                                std::ranges::count_if(ratios, is_near) != 1);
}

}  // namespace aicf::decode
