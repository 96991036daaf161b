// aicf.route: the experts that each token goes to.
#include <aicf/sdk/sum.hpp>

#include "host.hpp"
#include "order.hpp"

namespace aicf::decode {
namespace {

constexpr const char* kRouteSignature = R"(
  logits: T[b, e], top: int = 1, normalize: bool = false -> indices: i32[b, top], weights: T[b, top];
  T: f32|f16|bf16; top > 0; top <= e else "top must not exceed the number of experts";
  e < 2147483648; sizes(b, e); varying(b); flops = b * e * (8 + top))";

struct RouteOp {
  struct Row {
    std::vector<double> logits;
    std::vector<int64_t> order;
    double total = 0;
  };

  static Row sorted_row(const Route& route, int64_t index) {
    Row row{read(route.logits, index, 0, route.logits.columns), {}};
    for (int64_t i = 0; i < route.logits.columns; ++i) row.order.push_back(i);
    std::ranges::stable_sort(row.order, std::greater(), [&](int64_t i) {
      return std::isnan(row.logits[i]) ? std::pair(true, 0.0) : std::pair(false, row.logits[i]);
    });
    if (route.normalize) row.order.resize(route.indices.columns);
    for (const int64_t i : row.order)
      row.total += std::exp(row.logits[i] - row.logits[row.order[0]]);
    return row;
  }

  void reference(const Call& call, const sdk::Reference& query) const {
    const Route route = Route::of(call);
    const int64_t top = route.indices.columns;
    const auto experts = static_cast<double>(route.logits.columns);
    const auto arithmetic = sdk::Arithmetic::of(query.precision(), route.logits.dtype);
    auto row_at = remembering([&](int64_t row) { return sorted_row(route, row); });
    query.answer([&](int64_t index) -> sdk::Expected {
      const Row& row = row_at(index / top);
      const int64_t expert = row.order[index % top];
      if (query.operand() == 1) return {static_cast<double>(expert), 0};
      const double distance = row.logits[row.order[0]] - row.logits[expert];
      if (!std::isfinite(distance + row.total)) return {std::exp(-distance) / row.total, 0};
      // As in `softmax`. The terms' weighted mean distance is below log(experts).
      const double roundings =
          4 * (distance + std::log(experts)) + 24 + sdk::one_sided_roundings(experts);
      const double weight = std::exp(-distance) / row.total;
      return {weight, weight * roundings * arithmetic.roundoff + arithmetic.smallest};
    });
  }
};

struct RouteOnCpu : sdk::Variant {
  [[nodiscard]] sdk::Support supported(const Call& /*call*/) const override {
    return AICF_PRIORITY_GENERIC;
  }

  [[nodiscard]] uint64_t query_workspace(const Call& call) const override {
    return call.input(Route::kLogits).shape[1] * sizeof(uint64_t);
  }

  void launch(const Call& call) const override {
    const Route route = Route::of(call);
    const std::span ranks(static_cast<uint64_t*>(call.workspace()), route.logits.columns);
    const std::span chosen = ranks.first(route.indices.columns);
    for (int64_t row = 0; row < route.logits.rows; ++row) {
      for (uint32_t i = 0; i < ranks.size(); ++i) {
        ranks[i] = ranked(static_cast<float>(read(route.logits, row, i)), i);
      }
      std::ranges::partial_sort(ranks, ranks.begin() + std::ssize(chosen), std::greater());
      const auto mass = [&](uint64_t rank) {
        return std::exp(double{value_in(rank)} - value_in(chosen[0]));
      };
      double total = 0;
      for (const uint64_t rank : route.normalize ? chosen : ranks) total += mass(rank);
      for (int64_t i = 0; i < std::ssize(chosen); ++i) {
        write(route.indices, row, i, index_in(chosen[i]));
        write(route.weights, row, i, mass(chosen[i]) / total);
      }
    }
  }
};

}  // namespace

void add_route(sdk::Plugin& plugin) {
  plugin.add_op(sdk::make_op(
      RouteOp{}, {.name = Route::kOp,
                  .description = "each row's largest logits, and their shares of its softmax",
                  .signature = kRouteSignature,
                  .samples = {"bf16:3x128 top=8 normalize=true", "f16:37x8 top=2", "f32:5x60",
                              "bf16:2x300 top=40"}}));
  plugin.add<RouteOnCpu>(
      {.name = "route_cpu", .op = Route::kOp, .flags = kFlags, .understands = Route::kFeatures});
}

}  // namespace aicf::decode
