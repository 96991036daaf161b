#include "plugins/marked_attention.hpp"

#include <aicf/base/text.hpp>
#include <aicf/sdk/portable.hpp>
#include <array>

namespace aicf::test {
namespace {

using base::cat;
using Shape = std::array<int64_t, 4>;

constexpr int64_t kPage = 16;
constexpr int64_t kDigits = 6;
/// From one key to the next a score changes by this over the root of the head size, 22 or more.
constexpr double kSlope = 256;

enum Pick { kLast, kFirst, kMean, kPicks };

Pick pick_of(int64_t head, int64_t query) { return static_cast<Pick>((head + query) % kPicks); }

double digit(int64_t sequence, int64_t kv_head, int64_t key, int64_t element) {
  const int64_t number = (sequence * 8 + kv_head) * 4096 + key;
  return static_cast<double>(1 + (number >> element % kDigits * 3 & 7));
}

std::string joined(std::span<const int64_t> numbers, const char* separator) {
  std::string text;
  for (const int64_t number : numbers) text += cat(text.empty() ? "" : separator, number);
  return text;
}

std::string tensor_text(const std::string& dtype, const Shape& shape, int far_axis) {
  constexpr int64_t kFar = int64_t{9} << 28;
  Shape strides{};
  int64_t extent = 1;
  for (const int axis : {3, 1, 2, 0}) {
    strides[axis] = extent;
    if (axis != far_axis) extent *= shape[axis];
  }
  if (far_axis >= 0) strides[far_axis] = sdk::round_up(kFar / (shape[far_axis] - 1), 64);
  return cat(dtype, ":", joined(shape, "x"), "@", joined(strides, ","));
}

std::string indices_text(const char* name, const std::vector<int64_t>& values) {
  return values.empty() ? ""
                        : cat(" ", name, "=i32:", std::ssize(values), "~", joined(values, ","));
}

class Marker {
 public:
  Marker(const AttentionForm& form, const AttentionScene& scene) : form_(form), scene_(scene) {}

  void mark_cache(Problem& problem) const {
    const Values table = form_.is_paged ? problem.get("page_table") : Values{};
    const int64_t tokens = form_.is_paged ? kPage : scene_.keys;
    Values k(sdk::element_count(problem.operand("k").desc()), kNan);
    Values v = k;
    for (int64_t sequence = 0; sequence < scene_.sequences; ++sequence) {
      for (int64_t key = start_of(sequence); key < end_of(sequence); ++key) {
        const int64_t outer =
            form_.is_paged ? static_cast<int64_t>(table[(sequence * scene_.keys + key) / kPage])
                           : sequence;
        for (int64_t head = 0; head < scene_.kv_heads; ++head) {
          const int64_t at =
              ((outer * scene_.kv_heads + head) * tokens + key % tokens) * form_.head_size;
          std::fill_n(&k[at], form_.head_size, 0);
          k[at] = static_cast<double>(key >> 4);  // in two parts, which bf16 holds exactly
          k[at + form_.head_size - 1] = static_cast<double>(key & 15);
          for (int64_t i = 0; i < form_.head_size; ++i) v[at + i] = digit(sequence, head, key, i);
        }
      }
    }
    problem.set("k", k).set("v", v);
  }

  /// Returns the output's elements. The bound is the op's for weights that are rounded to the
  /// dtype.
  std::vector<sdk::Expected> mark_queries(Problem& problem) const {
    const double roundoff = form_.dtype == "f16" ? 0x1p-11 : 0x1p-8;
    const std::vector<int64_t>& shape = problem.operand("q").spec.shape;
    const std::vector<int64_t> sequences = sequences_with_queries();
    Values q;
    std::vector<sdk::Expected> expected;
    for (int64_t row = 0; row < shape[0] * shape[1] * shape[2]; ++row) {
      const int64_t head = row / shape[2] % shape[1];
      const int64_t token = row / shape[2] / shape[1] * shape[2] + row % shape[2];
      const int64_t query = token % form_.queries;
      const Pick pick = pick_of(head, query);
      const double slope = pick == kLast ? kSlope : pick == kFirst ? -kSlope : 0;
      q.push_back(16 * slope);
      q.resize(q.size() + form_.head_size - 2);
      q.push_back(slope);
      const auto digits = answer(sequences[token / form_.queries], head, query);
      for (int64_t i = 0; i < form_.head_size; ++i) {
        expected.push_back({digits[i % kDigits], 2 * roundoff * digits[i % kDigits]});
      }
    }
    problem.set("q", q);
    return expected;
  }

 private:
  [[nodiscard]] int64_t start_of(int64_t sequence) const {
    return scene_.starts.empty() ? 0 : scene_.starts[sequence];
  }
  [[nodiscard]] int64_t end_of(int64_t sequence) const {
    return scene_.lengths.empty() ? scene_.keys : scene_.lengths[sequence];
  }

  [[nodiscard]] std::vector<int64_t> sequences_with_queries() const {
    std::vector<int64_t> sequences;
    for (int64_t i = 0; i < scene_.sequences; ++i) {
      if (scene_.has_queries.empty() || scene_.has_queries[i] != 0) sequences.push_back(i);
    }
    return sequences;
  }

  /// The last query stands at the last live key. A row that sees no key is zero.
  [[nodiscard]] std::array<double, kDigits> answer(int64_t sequence, int64_t head,
                                                   int64_t query) const {
    const bool is_causal = scene_.causal || scene_.window > 0;
    int64_t end = end_of(sequence) - (is_causal ? form_.queries - 1 - query : 0);
    int64_t first = std::max(start_of(sequence), scene_.window > 0 ? end - scene_.window : 0);
    std::array<double, kDigits> digits{};
    if (first >= end) return digits;
    if (pick_of(head, query) == kLast) first = end - 1;
    if (pick_of(head, query) == kFirst) end = first + 1;
    for (int64_t i = 0; i < kDigits; ++i) {
      double sum = 0;
      for (int64_t key = first; key < end; ++key)
        sum += digit(sequence, head / scene_.group, key, i);
      digits[i] = sum / static_cast<double>(end - first);
    }
    return digits;
  }

  const AttentionForm& form_;
  const AttentionScene& scene_;
};

}  // namespace

std::vector<AttentionForm> attention_forms() {
  std::vector<AttentionForm> forms;
  for (const int64_t queries : {1, 4, 200}) {
    forms.insert(forms.end(), {{"bf16", 128, queries, false},
                               {"f16", 64, queries, false},
                               {"bf16", 64, queries, true},
                               {"f16", 128, queries, true}});
  }
  return forms;
}

Problem attention_problem(const AttentionForm& form, const AttentionScene& scene) {
  Shape q{scene.sequences, scene.kv_heads * scene.group, form.queries, form.head_size};
  std::vector<int64_t> offsets;
  if (!scene.has_queries.empty()) {
    offsets.push_back(0);
    for (const int64_t has : scene.has_queries)
      offsets.push_back(offsets.back() + has * form.queries);
    q[0] = 1;
    q[2] = offsets.back();
  }
  const int64_t pages = scene.keys / kPage;
  const Shape cache = form.is_paged
                          ? Shape{scene.sequences * pages, scene.kv_heads, kPage, form.head_size}
                          : Shape{scene.sequences, scene.kv_heads, scene.keys, form.head_size};
  const std::string q_text = tensor_text(form.dtype, q, scene.far_query_axis);
  const std::string cache_text = tensor_text(form.dtype, cache, scene.far_cache_axis);
  return Problem(cat("attention ", q_text, " ", cache_text, " ", cache_text, " out=", q_text,
                     indices_text("k_starts", scene.starts),
                     indices_text("k_lengths", scene.lengths), indices_text("q_offsets", offsets),
                     form.is_paged ? cat(" page_table=i32:", scene.sequences, "x", pages) : "",
                     scene.causal ? " causal=true" : "", " window=", scene.window));
}

void check_marked_attention(const AttentionForm& form, const AttentionScene& scene) {
  Problem problem = attention_problem(form, scene);
  const Marker marker(form, scene);
  marker.mark_cache(problem);
  check_variants_within(problem, marker.mark_queries(problem));
}

}  // namespace aicf::test
