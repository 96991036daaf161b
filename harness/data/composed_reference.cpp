// Each intermediate is rounded to its dtype, as if the steps ran one by one. A fused kernel may
// keep it exact, or err within that step's bound. What this does to a result is measured, by moving
// each intermediate in turn and computing the later steps again.
#include "harness/data/composed_reference.hpp"

#include <aicf/base/error.hpp>
#include <aicf/base/random.hpp>
#include <aicf/base/tensor.hpp>
#include <cmath>
#include <numeric>

#include "core/model/expansion.hpp"
#include "formats/op_facts.hpp"
#include "harness/data/noise.hpp"

namespace aicf::harness {
namespace {

/// The first moves every element away from zero, and the others each at random.
constexpr int kTrials = 8;
/// The largest of so few changes may by chance be this much smaller than a kernel's.
constexpr double kMargin = 4;

struct Answers {
  std::vector<double> values;
  std::vector<double> bounds;
};

double rounded_to(AicfDtype dtype, double value) {
  double stored = 0;
  base::store_element(dtype, &stored, 0, value);
  return base::load_element(dtype, &stored, 0);
}

/// From a number of the dtype to the next one away from zero.
double spacing(AicfDtype dtype, double value) {
  uint64_t bits = 0;
  base::store_element(dtype, &bits, 0, value);
  ++bits;
  return std::abs(base::load_element(dtype, &bits, 0) - rounded_to(dtype, value));
}

class Composition {
 public:
  Composition(const AicfOpDesc& op, const AicfCall& call, const AicfReferenceQuery& query)
      : expansion_(op, call, core::Device::cpu()),
        attr_(call.attr),
        query_(&query),
        storage_(expansion_.values.size()),
        data_(expansion_.values.size()) {
    for (size_t input = 0; input < call.num_inputs; ++input) {
      if (call.inputs[input] != nullptr) data_[input] = call.inputs[input]->data;
    }
    const auto outputs = formats::outputs_of(op);
    const size_t wanted =
        call.num_inputs +
        (std::ranges::find(outputs, op.operands[query.operand]) - outputs.begin());
    while (value_of(last_) != wanted) ++last_;
  }

  void answer() {
    std::vector<Answers> exact;
    for (size_t step = 0; step < last_; ++step) store(step, exact.emplace_back(ask(step)).values);
    Answers result = ask(last_);
    for (size_t moved = 0; moved < last_; ++moved) {
      std::vector<double> change(result.values.size());
      for (int trial = 0; trial < kTrials; ++trial) {
        store(moved, perturbed(moved, exact[moved], trial));
        for (size_t step = moved + 1; step < last_; ++step) store(step, ask(step).values);
        const Answers other = ask(last_);
        for (size_t i = 0; i < change.size(); ++i) {
          const double one = result.values[i];
          const bool same =
              one == other.values[i] || (std::isnan(one) && std::isnan(other.values[i]));
          const double distance = std::isinf(other.bounds[i]) ? HUGE_VAL
                                  : same                      ? 0
                                                              : std::abs(one - other.values[i]);
          change[i] = std::isnan(distance) ? HUGE_VAL : std::max(change[i], distance);
        }
      }
      store(moved, exact[moved].values);
      for (size_t i = 0; i < change.size(); ++i) result.bounds[i] += kMargin * change[i];
    }
    std::ranges::copy(result.values, query_->values);
    std::ranges::copy(result.bounds, query_->error_bounds);
  }

 private:
  [[nodiscard]] size_t value_of(size_t step) const {
    return expansion_.decomposition.steps[step].outputs[0];
  }
  [[nodiscard]] const formats::TensorSpec& spec_of(size_t step) const {
    return *expansion_.values[value_of(step)];
  }

  Answers ask(size_t step) {
    core::CallFrame frame(expansion_.problems[step]);
    formats::Attributes attributes;
    expansion_.bind(step, data_, attr_, frame, attributes);
    frame.output(0).data = nullptr;
    std::vector<int64_t> positions(query_->indices, query_->indices + query_->count);
    if (step != last_) {
      positions.resize(static_cast<size_t>(base::element_count(frame.output(0))));
      std::iota(positions.begin(), positions.end(), 0);
    }
    Answers answers{std::vector<double>(positions.size()), std::vector<double>(positions.size())};
    const AicfOpDesc& op = expansion_.problems[step].op().descriptor();
    const AicfReferenceQuery query{
        AICF_REFERENCE_QUERY_SIZE, op.num_operands - 1,   positions.size(), positions.data(),
        answers.values.data(),     answers.bounds.data(), query_->precision};
    if (!positions.empty() && op.reference(op.user_data, &frame.call(), &query) != AICF_OK) {
      throw base::Error(AICF_ERROR, frame.take_message());
    }
    return answers;
  }

  void store(size_t step, std::span<const double> values) {
    const formats::Storage storage = formats::storage_of(spec_of(step));
    std::vector<std::byte>& bytes = storage_[value_of(step)];
    bytes.resize(storage.bytes);
    data_[value_of(step)] = bytes.data() + storage.origin;
    const TensorDesc tensor = formats::describe(spec_of(step), data_[value_of(step)], {});
    for (size_t i = 0; i < values.size(); ++i)
      base::store(tensor, static_cast<int64_t>(i), values[i]);
  }

  /// An element that is left open, or that only the rounding makes infinite, becomes NaN.
  [[nodiscard]] std::vector<double> perturbed(size_t step, const Answers& exact, int trial) const {
    const AicfDtype dtype = spec_of(step).dtype;
    base::Random random(step, trial);
    std::vector<double> values = exact.values;
    for (size_t i = 0; i < values.size(); ++i) {
      double& value = values[i];
      if (std::isinf(exact.bounds[i]) ||
          std::isfinite(value) != std::isfinite(rounded_to(dtype, value))) {
        value = std::isnan(value) ? 0 : NAN;
      } else if (std::isfinite(value)) {
        const double size = (exact.bounds[i] + spacing(dtype, value)) * (1 + random.fraction());
        value += std::copysign(size, trial == 0 || random.one_in(2) ? value : -value);
      }
    }
    return values;
  }

  core::Expansion expansion_;
  const void* attr_;
  const AicfReferenceQuery* query_;
  size_t last_ = 0;  // the step that is asked about
  std::vector<std::vector<std::byte>> storage_;
  std::vector<void*> data_;  // by value
};

}  // namespace

void answer_by_decomposition(const AicfOpDesc& op, const AicfCall& call,
                             const AicfReferenceQuery& query) {
  Composition(op, call, query).answer();
}

}  // namespace aicf::harness
