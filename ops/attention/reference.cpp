// The float64 reference of attention. docs/reference/error-bounds.md derives its error bound.
#include "ops/attention/reference.hpp"

#include <aicf/sdk/readers.hpp>

#include "ops/attention/indices.hpp"
#include "ops/gemm/bounds.hpp"

namespace aicf::ops::attention {
namespace {

using sdk::Expected;
using sdk::kUndetermined;

/// A score this far below the maximum has no weight in any arithmetic.
constexpr double kNegligible = 800;
/// Past this relative error of the weights, a first-order bound means nothing.
constexpr double kLargestWeightError = 0.25;
/// A weight below this may be zero in f16, and so may leave out a NaN.
constexpr double kVanishingWeight = 0x1p-24;

struct Line {
  std::vector<double> values;
  double largest = 0;
};

/// The live keys and values of one KV head in one sequence.
class Head {
 public:
  Head(const sdk::Call& call, const Indices& indices, int64_t sequence, int64_t head)
      : k_(&call.input(AICF_ATTENTION_K)),
        v_(&call.input(AICF_ATTENTION_V)),
        head_(head),
        keys_(k_->shape[3]),
        columns_(indices.keys()) {
    const Sequence range = indices.sequence(sequence);
    for (int64_t key = range.first_key; key < range.key_end; ++key) {
      places_.push_back(indices.place_of(sequence, key));
    }
    if (call.optional_input(AICF_ATTENTION_PAGE_TABLE) == nullptr) return;
    auto sorted = places_;
    std::ranges::sort(sorted);
    for (const auto& place : places_) {
      repeats_.push_back(static_cast<double>(std::ranges::equal_range(sorted, place).size()));
    }
  }

  /// How many of the live keys lie in the same place as this one. A page table may repeat a page.
  [[nodiscard]] double repeats(size_t number) const {
    return repeats_.empty() ? 1 : repeats_[number];
  }

  /// By its number among the live ones.
  const Line& key(int64_t number) {
    return keys_.at(number, [&](Line& line) {
      line.values.resize(static_cast<size_t>(k_->shape[3]));
      sdk::read_line(*k_, offset(*k_, places_[number]), k_->stride[3], line.values);
      line.largest = gemm::largest_finite(line.values);
    });
  }

  /// One element of each live value.
  const Line& column(int64_t number) {
    return columns_.at(number, [&](Line& line) {
      line.values.clear();
      for (const auto& place : places_) {
        line.values.push_back(
            sdk::load_element(v_->dtype, v_->data, offset(*v_, place) + number * v_->stride[3]));
      }
      line.largest = gemm::largest_finite(line.values);
    });
  }

 private:
  [[nodiscard]] int64_t offset(const TensorDesc& cache, std::pair<int64_t, int64_t> place) const {
    return place.first * cache.stride[0] + head_ * cache.stride[1] + place.second * cache.stride[2];
  }

  const TensorDesc* k_;
  const TensorDesc* v_;
  int64_t head_;
  std::vector<std::pair<int64_t, int64_t>> places_;
  std::vector<double> repeats_;
  sdk::LineCache<Line> keys_;
  sdk::LineCache<Line> columns_;
};

/// One query's softmax over its sequence's live keys.
struct Weights {
  std::optional<Expected> whole_row{};  // where the values do not matter
  std::vector<double> shares{};         // 0 where a key is hidden
  std::vector<double> errors{};         // of each share, before the total's own
  double total = 0;                     // of exp(score - maximum), the sink's too
  double total_error = 0;               // relative
  double rises = 0;                     // of the running maximum
};

class AttentionReference {
 public:
  AttentionReference(const sdk::Call& call, AicfPrecision precision)
      : call_(call),
        q_(call.input(AICF_ATTENTION_Q)),
        indices_(call),
        attr_(call.attr<AicfAttentionAttr>(AICF_ATTENTION_ATTR_INIT)),
        arithmetic_(sdk::Arithmetic::of(precision, q_.dtype)),
        scale_(std::isnan(attr_.scale) ? 1 / std::sqrt(static_cast<double>(q_.shape[3]))
                                       : attr_.scale) {
    for (int64_t index = 0; indices_.is_ragged() && index < indices_.sequences(); ++index) {
      query_ends_.push_back(indices_.sequence(index).query_end);
    }
  }

  Expected operator()(int64_t index) {
    const int64_t width = call_.output().shape[3];
    if (std::exchange(row_, index / width) != index / width) weights_ = weigh();
    return weights_.whole_row ? *weights_.whole_row : mix(head_->column(index % width));
  }

 private:
  Weights weigh() {
    const int64_t query = row_ % q_.shape[2];
    const int64_t head = row_ / q_.shape[2] % q_.shape[1];
    const int64_t batch = row_ / q_.shape[2] / q_.shape[1];
    const int64_t index = indices_.is_ragged()
                              ? std::ranges::upper_bound(query_ends_, query) - query_ends_.begin()
                              : batch;
    if (index == indices_.sequences()) return {Expected{0, 0}};
    const Sequence sequence = indices_.sequence(index);
    if (query < sequence.first_query) return {Expected{0, 0}};

    const std::pair kv_head(index, head / (q_.shape[1] / call_.input(AICF_ATTENTION_K).shape[1]));
    if (std::exchange(kv_head_, kv_head) != kv_head)
      head_.emplace(call_, indices_, index, kv_head.second);
    Line q{std::vector<double>(static_cast<size_t>(q_.shape[3]))};
    sdk::read_line(q_, batch * q_.stride[0] + head * q_.stride[1] + query * q_.stride[2],
                   q_.stride[3], q.values);
    q.largest = gemm::largest_finite(q.values);

    const int64_t position = sequence.key_end - (sequence.query_end - query);
    const std::array mask_shape{q_.shape[0], q_.shape[1], q_.shape[2], indices_.keys()};
    std::optional<sdk::ElementReader> read_mask;
    const TensorDesc* mask = call_.optional_input(AICF_ATTENTION_MASK);
    if (mask != nullptr) read_mask.emplace(*mask, mask_shape);

    std::vector<Expected> scores;
    bool sees_a_key = false;
    for (int64_t key = sequence.first_key; key < sequence.key_end; ++key) {
      Expected& score = scores.emplace_back(Expected{-HUGE_VAL, 0});
      if ((attr_.causal != 0 || attr_.window > 0) && key > position) continue;
      if (attr_.window > 0 && position - key >= attr_.window) continue;
      double added = read_mask ? (*read_mask)(row_ * indices_.keys() + key) : 0;
      if (read_mask && mask->dtype == AICF_BOOL) added = added != 0 ? 0 : -HUGE_VAL;
      score = masked(capped(scaled_product(q, head_->key(key - sequence.first_key))), added);
      sees_a_key = sees_a_key || added != -HUGE_VAL;
    }
    if (const TensorDesc* sinks = call_.optional_input(AICF_ATTENTION_SINKS)) {
      const Expected sink = masked({0, 0}, sdk::load(*sinks, head));
      if (!sees_a_key && !std::isfinite(sink.value)) return {Expected{0, kUndetermined}};
      scores.push_back(sink);
    }
    Weights weights = softmax(scores, sees_a_key);
    weights.shares.resize(static_cast<size_t>(sequence.key_end - sequence.first_key));
    return weights;
  }

  [[nodiscard]] Expected scaled_product(const Line& q, const Line& k) const {
    sdk::Sum sum;
    sum.add_products(q.values, k.values);
    // A kernel may scale the product or a factor, and by log2(e) too.
    const double reach =
        2 * std::max(1.0, std::abs(scale_)) * std::max({sum.ceiling(), q.largest, k.largest});
    if (!(reach <= arithmetic_.largest)) return {sum.value() * scale_, kUndetermined};
    const double subnormal =
        std::max(sdk::smallest_normal(q_.dtype), arithmetic_.smallest) * (q.largest + k.largest);
    const double error = arithmetic_.roundoff * gemm::accumulator_roundings(sum, q_.dtype) *
                             (sum.partial_size() + subnormal) +
                         sum.count() * arithmetic_.smallest * k.largest;
    return arithmetic_.multiply(sum.within(error, arithmetic_),
                                {scale_, arithmetic_.roundoff * std::abs(scale_)});
  }

  [[nodiscard]] Expected capped(Expected score) const {
    if (attr_.softcap == 0 || std::isnan(score.value) || score.error_bound == kUndetermined)
      return score;
    const double value = attr_.softcap * std::tanh(score.value / attr_.softcap);
    if (!std::isfinite(value)) return {value, kUndetermined};
    // 16-bit kernels may use the hardware's tanh, and others may make one of an exponential.
    const double own = sdk::is_half(q_.dtype) ? 0x1p-10 * std::abs(value) : 0;
    return {value, score.error_bound + own + 8 * arithmetic_.roundoff * std::abs(attr_.softcap)};
  }

  /// A kernel may hide a key by adding -inf or by leaving it out, which differ on NaN and +inf.
  [[nodiscard]] Expected masked(Expected score, double added) const {
    const double value = score.value + added;
    if (score.error_bound == kUndetermined || (added == -HUGE_VAL && std::isnan(value))) {
      return {value, kUndetermined};
    }
    return {value,
            std::isfinite(value)
                ? score.error_bound + arithmetic_.roundoff * (std::abs(value) + std::abs(added))
                : 0};
  }

  [[nodiscard]] Weights softmax(std::span<const Expected> scores, bool sees_a_key) const {
    Weights weights;
    double max = -HUGE_VAL;
    bool has_nan = false;
    for (const Expected score : scores) {
      if (score.error_bound == kUndetermined || score.value == HUGE_VAL)
        return {Expected{NAN, kUndetermined}};
      has_nan = has_nan || std::isnan(score.value);
      weights.rises += score.value > max ? 1 : 0;
      max = std::max(max, score.value);
    }
    if (has_nan) return {Expected{NAN, 0}};
    if (max == -HUGE_VAL && sees_a_key) return {Expected{0, kUndetermined}};

    for (const Expected score : scores) {
      const double distance = max - score.value;
      const bool counts = distance - score.error_bound < kNegligible;
      // Those of the exponential, and of an argument that is one product less another.
      const double roundings = 4 * distance + 8 + 2 * (std::abs(score.value) + std::abs(max));
      const double error = counts ? score.error_bound + arithmetic_.roundoff * roundings : 0;
      weights.shares.push_back(counts ? std::exp(-distance) : 0);
      weights.errors.push_back(counts ? std::exp(error - distance) * -std::expm1(-error) : 0);
      weights.total += weights.shares.back();
      weights.total_error += weights.errors.back();
    }
    if (weights.total == 0) return weights;
    for (double& share : weights.shares) share /= weights.total;
    for (double& error : weights.errors) error /= weights.total;
    weights.total_error =
        weights.total_error / weights.total +
        arithmetic_.roundoff *
            (sdk::one_sided_roundings(static_cast<double>(scores.size())) + 4 * weights.rises);
    if (!(weights.total_error <= kLargestWeightError)) weights.whole_row = {0, kUndetermined};
    return weights;
  }

  [[nodiscard]] Expected mix(const Line& column) const {
    const std::vector<double>& shares = weights_.shares;
    sdk::Sum sum;
    sum.add_products(shares, column.values);
    if (sum.special()) {
      // Whether a weight of zero cancels such a value depends on a kernel's tiles.
      for (size_t key = 0; key < shares.size(); ++key) {
        if (std::isnan(column.values[key]) && shares[key] > kVanishingWeight) return {NAN, 0};
      }
      return {sum.value(), kUndetermined};
    }
    if (weights_.total == 0) return {0, 0};
    if (!(column.largest * sum.count() <= arithmetic_.largest)) return {sum.value(), kUndetermined};

    const double flushed = (q_.dtype == AICF_F16 ? 0x1p-25 : 0) + arithmetic_.smallest;
    double magnitude = 0;
    double squares_of_repeats = 0;
    double error = sum.count() * arithmetic_.smallest;
    for (size_t key = 0; key < shares.size(); ++key) {
      const double size = std::abs(column.values[key]);
      magnitude += shares[key] * size;
      squares_of_repeats += (head_->repeats(key) - 1) * shares[key] * size * shares[key] * size;
      error += (weights_.errors[key] + std::min(shares[key], flushed / weights_.total)) * size;
    }
    const double value = std::abs(sum.value());
    const double subnormal =
        sdk::is_half(q_.dtype) ? sdk::smallest_normal(q_.dtype) * (1 + column.largest) : 0;
    error += arithmetic_.roundoff *
             (gemm::accumulator_roundings(sum, q_.dtype) * (sum.partial_size() + subnormal) +
              4 * weights_.rises * magnitude);
    if (sdk::is_half(q_.dtype)) {
      // Probabilities may be rounded to the dtype, and equal ones round alike.
      const double roundoff = q_.dtype == AICF_F16 ? 0x1p-11 : 0x1p-8;
      const double norm = std::hypot(sum.norm(), std::sqrt(squares_of_repeats));
      error += roundoff * (std::min(magnitude, 4 * norm + value) + value);
    }
    return {sum.value(), (error + weights_.total_error * value) / (1 - weights_.total_error)};
  }

  sdk::Call call_;
  const TensorDesc& q_;
  Indices indices_;
  AicfAttentionAttr attr_;
  sdk::Arithmetic arithmetic_;
  double scale_;
  std::vector<int64_t> query_ends_;  // of a ragged batch

  // Of the last element that was asked for.
  int64_t row_ = -1;
  std::pair<int64_t, int64_t> kv_head_{-1, -1};
  std::optional<Head> head_;
  Weights weights_;
};

}  // namespace

void answer(const sdk::Call& call, const sdk::Reference& query) {
  query.answer(AttentionReference(call, query.precision()));
}

}  // namespace aicf::ops::attention
