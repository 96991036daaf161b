// reduce, one result after another or a strip of results at once. Totals are kept in double.
#include <aicf/sdk/reduction.hpp>
#include <array>
#include <numeric>

#include "row.hpp"
#include "variant.hpp"

namespace aicf::cpu {
namespace {

/// A kind of reduction. A minimum is the maximum of the negated values, negated.
struct Fold {
  bool extreme;
  double sign;
  double divisor;

  explicit Fold(const sdk::Reduction& reduction)
      : extreme(reduction.kind == AICF_REDUCE_MAX || reduction.kind == AICF_REDUCE_MIN),
        sign(reduction.kind == AICF_REDUCE_MIN ? -1 : 1),
        divisor(reduction.kind == AICF_REDUCE_MEAN ? static_cast<double>(reduction.elements.count())
                                                   : 1) {}

  [[nodiscard]] double start() const { return extreme ? -HUGE_VAL : 0; }
  double operator()(double a, double b) const { return extreme ? larger(a, b) : a + b; }
  void finish(double total, const TensorDesc& out, int64_t offset) const {
    sdk::store_element(out.dtype, out.data, offset, sign * total / divisor);
  }
};

/// Folds the elements from `begin` to `end` of those behind the result that starts at `offset`.
template <class T>
double fold_range(const Strips<T>& strips, const TensorDesc& x, const sdk::Reduction& reduction,
                  int64_t offset, int64_t begin, int64_t end) {
  const Fold fold(reduction);
  const auto& inner = reduction.elements[0];
  double total = fold.start();
  while (begin < end) {
    const int64_t count = std::min(end - begin, inner.length - begin % inner.length);
    const int64_t start = offset + reduction.elements.offsets(begin)[0];
    Row<T> row(strips, Line::in(x, start, inner.stride[0]), count);
    total = fold(total, fold.extreme ? row.extreme(static_cast<T>(fold.sign)) : row.sum());
    begin += count;
  }
  return total;
}

class Reduce : public CpuVariant {
 public:
  using CpuVariant::CpuVariant;

  void launch(const sdk::Call& call) const override {
    with_strips(call, [&](const auto& strips) { run(call, strips); });
  }

 private:
  /// A long row is cut into parts by its length alone, so that threads can share it.
  static constexpr int64_t kMostParts = 64;
  static constexpr int64_t kShortestPart = 64 * kStrip;

  template <class T>
  void run(const sdk::Call& call, const Strips<T>& strips) const {
    const sdk::Reduction reduction(call);
    const Fold fold(reduction);
    const int64_t length = reduction.elements.count();
    const int64_t part_length = std::max(kShortestPart, sdk::ceil_div(length, kMostParts));
    const int64_t parts = sdk::ceil_div(length, part_length);
    // With many results the outer loop takes the pool, and the inner one then runs on one thread.
    for_each(reduction.results.count(), length, [&](int64_t result) {
      const auto offsets = reduction.results.offsets(result);
      std::array<double, kMostParts> totals;
      for_each(parts, part_length, [&](int64_t part) {
        totals[part] = fold_range(strips, call.input(0), reduction, offsets[1], part * part_length,
                                  std::min(length, (part + 1) * part_length));
      });
      fold.finish(std::accumulate(totals.begin(), totals.begin() + parts, fold.start(), fold),
                  call.output(), offsets[0]);
    });
  }
};

/// Where neighbouring results read neighbouring elements, as in the sums of a matrix's columns.
class ReduceColumns : public CpuVariant {
 public:
  using CpuVariant::CpuVariant;

  [[nodiscard]] sdk::Support supported(const sdk::Call& call) const override {
    const sdk::Reduction reduction(call);
    if (reduction.results[0].stride[1] != 1 || reduction.results[0].length < kFewestColumns) {
      return sdk::unsupported("needs 8 or more neighbouring results from neighbouring elements");
    }
    sdk::Support support = CpuVariant::supported(call);
    if (support.priority != AICF_UNSUPPORTED) ++support.priority;
    return support;
  }

  void launch(const sdk::Call& call) const override {
    with_strips(call, [&](const auto& strips) { run(call, strips); });
  }

 private:
  static constexpr int64_t kFewestColumns = 8;
  static constexpr int64_t kColumns = 256;

  template <class T>
  void run(const sdk::Call& call, const Strips<T>& strips) const {
    const sdk::Reduction reduction(call);
    const Fold fold(reduction);
    const auto& columns = reduction.results[0];
    const auto& rows = reduction.elements[0];
    const int64_t groups = sdk::ceil_div(columns.length, kColumns);
    const int64_t elements = rows.length * std::min(kColumns, columns.length);
    for_each(reduction.results.count(1) * groups, elements, [&](int64_t group) {
      const auto offsets = reduction.results.offsets(group / groups, 1);
      const int64_t first = group % groups * kColumns;
      const int64_t count = std::min(kColumns, columns.length - first);
      std::array<double, kColumns> totals;
      totals.fill(fold.start());
      for (int64_t row = 0; row < rows.length; ++row) {
        std::array<T, kColumns> buffer;
        const Line line = Line::in(call.input(0), offsets[1] + first + row * rows.stride[0], 1);
        const T* values = strips.read(line, count, buffer.data());
        for (int64_t i = 0; i < count; ++i) totals[i] = fold(totals[i], fold.sign * values[i]);
      }
      for (int64_t i = 0; i < count; ++i) {
        fold.finish(totals[i], call.output(), offsets[0] + (first + i) * columns.stride[0]);
      }
    });
  }
};

}  // namespace

void add_reduce(sdk::Plugin& plugin, const SharedMachine& machine) {
  sdk::VariantInfo info = variant_info(*machine, "reduce", sdk::kReduceFeatures);
  plugin.add<Reduce>(info, machine);
  info.name = "reduce_columns";
  info.flags = AICF_VARIANT_DETERMINISTIC;
  info.samples = {"f32:100x300 axis=0", "bf16:3x40x64 axis=1 kind=max"};
  plugin.add<ReduceColumns>(info, machine);
}

}  // namespace aicf::cpu
