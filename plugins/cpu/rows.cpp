// softmax and the norms. The threads share the rows, and read each once for every statistic.
#include <aicf/sdk/reduction.hpp>

#include "row.hpp"
#include "variant.hpp"

namespace aicf::cpu {
namespace {

class RowMap : public CpuVariant {
 public:
  using CpuVariant::CpuVariant;

 protected:
  /// Calls `body(strips, x, out)` for each row along dimension `from_end`.
  template <class Body>
  void for_each_row(const sdk::Call& call, int from_end, const Body& body) const {
    const TensorDesc& out = call.output();
    const TensorDesc& x = call.input(0);
    const sdk::LoopNest<2> rows({&out, &x}, x.ndim - from_end);
    const int64_t length = sdk::broadcast_length(x, from_end);
    with_strips(call, [&](const auto& strips) {
      for_each(rows.count(), 4 * length, [&](int64_t index) {
        const auto offsets = rows.offsets(index);
        Row row(strips, Line::in(x, offsets[1], sdk::broadcast_stride(x, from_end)), length);
        body(strips, row, Line::in(out, offsets[0], sdk::broadcast_stride(out, from_end)));
      });
    });
  }
};

template <class T>
void softmax_row(const Strips<T>& strips, Row<T>& x, Line out) {
  const auto max = static_cast<T>(x.extreme(1));
  StripBuffer<T> powers;
  const double total = x.total([&](const T* values, int64_t count) {
    strips.exponentiate(values, max, powers.values, count);
    return strips.sum(powers.values, 0, count);
  });
  x.read([&](int64_t first, const T* values, int64_t count) {
    if (count != x.length()) strips.exponentiate(values, max, powers.values, count);
    T* results = strips.destination(out.from(first), powers.values);
    strips.rescale(powers.values, 0, static_cast<T>(1 / total), results, count);
    strips.write(results, count, out.from(first));
  });
}

struct Softmax : RowMap {
  using RowMap::RowMap;

  void launch(const sdk::Call& call) const override {
    for_each_row(call, sdk::axis_from_end(call.input(0), call.attr<AicfSoftmaxAttr>().axis),
                 [](const auto& strips, auto& x, Line out) { softmax_row(strips, x, out); });
  }
};

/// A second pass over what the first estimate leaves keeps a large mean accurate.
template <class T>
T mean_of(Row<T>& x) {
  const auto length = static_cast<double>(x.length());
  const auto estimate = static_cast<T>(x.sum() / length);
  return static_cast<T>(estimate + x.sum(estimate) / length);
}

template <class T>
void normalize_row(const sdk::Call& call, bool centered, const Strips<T>& strips, Row<T>& x,
                   Line out) {
  const T center = centered ? mean_of(x) : 0;
  const double squares = x.total(
      [&](const T* values, int64_t count) { return strips.sum_squares(values, center, count); });
  const double variance = squares / static_cast<double>(x.length());
  const auto scale = static_cast<T>(1 / std::sqrt(variance + call.attr<AicfNormAttr>().eps));

  x.read([&](int64_t first, const T* values, int64_t count) {
    StripBuffer<T> result_buffer, parameter_buffer;
    T* results = strips.destination(out.from(first), result_buffer.values);
    const auto apply = [&](Combine how, uint32_t input) {
      const TensorDesc* tensor = call.optional_input(input);
      if (tensor == nullptr) return;
      const Line line = Line::in(*tensor, 0, sdk::broadcast_stride(*tensor, 1)).from(first);
      strips.combine(how, results, strips.read(line, count, parameter_buffer.values), results,
                     count);
    };
    strips.rescale(values, center, scale, results, count);
    apply(Combine::kMul, AICF_NORM_WEIGHT);
    apply(Combine::kAdd, AICF_NORM_BIAS);
    strips.write(results, count, out.from(first));
  });
}

class Norm : public RowMap {
 public:
  Norm(SharedMachine machine, bool centered) : RowMap(std::move(machine)), centered_(centered) {}

  void launch(const sdk::Call& call) const override {
    for_each_row(call, 1, [&](const auto& strips, auto& x, Line out) {
      normalize_row(call, centered_, strips, x, out);
    });
  }

 private:
  bool centered_;
};

}  // namespace

void add_row_maps(sdk::Plugin& plugin, const SharedMachine& machine) {
  plugin.add<Softmax>(variant_info(*machine, "softmax", "axis"), machine);
  plugin.add<Norm>(variant_info(*machine, "rms_norm", "weight eps"), machine, false);
  plugin.add<Norm>(variant_info(*machine, "layer_norm", "weight bias eps"), machine, true);
}

}  // namespace aicf::cpu
