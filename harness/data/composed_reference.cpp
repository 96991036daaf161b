// Each intermediate is rounded to its dtype, as if the steps ran one by one. A fused kernel may
// keep it exact, or err within that step's bound. What this does to a result is measured, by moving
// each intermediate in turn and computing the later steps again.
#include "harness/data/composed_reference.hpp"

#include <aicf/base/random.hpp>
#include <aicf/base/tensor.hpp>
#include <algorithm>
#include <cmath>

#include "harness/data/expected.hpp"
#include "harness/data/needed_elements.hpp"
#include "harness/data/noise.hpp"

namespace aicf::harness {
namespace {

/// The first moves every element away from zero, and the others each at random.
constexpr int kTrials = 8;
/// The largest of so few changes may by chance be this much smaller than a kernel's.
constexpr double kMargin = 4;
/// A caller asks for as many elements as it can afford to compute once. The intermediates are
/// computed in every trial, so they get this many times fewer multiply-adds, within limits.
constexpr double kThrift = 8;
constexpr double kLeastBudget = 0x1p17;
constexpr double kMostBudget = 0x1p22;

using Answers = StepReferences::Answers;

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

/// How far each element may move. It is NaN for one that is left open, or that only the rounding
/// makes infinite.
std::vector<double> leeway_of(AicfDtype dtype, const Answers& exact) {
  std::vector<double> leeway(exact.values.size());
  for (size_t i = 0; i < leeway.size(); ++i) {
    const double value = exact.values[i];
    if (std::isinf(exact.bounds[i]) ||
        std::isfinite(value) != std::isfinite(rounded_to(dtype, value))) {
      leeway[i] = NAN;
    } else if (std::isfinite(value) && is_real(dtype)) {
      leeway[i] = exact.bounds[i] + spacing(dtype, value);
    }
  }
  return leeway;
}

std::vector<double> perturbed(std::vector<double> values, std::span<const double> leeway,
                              size_t step, int trial) {
  base::Random random(step, trial);
  for (size_t i = 0; i < values.size(); ++i) {
    double& value = values[i];
    if (std::isnan(leeway[i])) {
      value = trial % 2 == 0 ? NAN : 0;  // one of these changes any result that it reaches
    } else {
      value += std::copysign(leeway[i] * (1 + random.fraction()),
                             trial == 0 || random.one_in(2) ? value : -value);
    }
  }
  return values;
}

class Composition {
 public:
  Composition(const core::Op& op, const AicfCall& call, const AicfReferenceQuery& query,
              size_t threads)
      : steps_(op, call, query.precision, threads), precision_(query.precision) {
    StepReferences::Question last = steps_.source_of(query.operand);
    last.positions.assign(query.indices, query.indices + query.count);
    last_ = last.step;
    const AicfOperandDesc* operand = op.descriptor().operands[query.operand];
    size_t slot = 0;
    while (&op.operand(slot) != operand) ++slot;
    const TensorDesc& result =
        *(slot < call.num_inputs ? call.inputs[slot] : call.outputs[slot - call.num_inputs]);
    dtype_ = result.dtype;
    const double share =
        static_cast<double>(query.count) / static_cast<double>(base::element_count(result));
    const double budget = std::clamp(share * steps_.work() / kThrift, kLeastBudget, kMostBudget);
    needed_ = needed_elements(steps_, last, 1 + kTrials, budget);
  }

  Answers answer() {
    for (size_t step = 0; step < last_; ++step) store(step, exact_.emplace_back(ask(step)).values);
    Answers result = ask(last_);
    for (size_t moved = 0; moved < last_; ++moved) {
      if (!exact_[moved].values.empty()) widen(result, moved);
    }
    for (size_t i = 0; i < result.values.size() && !needed_.is_complete; ++i) {
      if (std::isnan(result.values[i])) result.bounds[i] = HUGE_VAL;
    }
    return result;
  }

 private:
  void widen(Answers& result, size_t moved) {
    std::vector<size_t> affected{moved};
    for (size_t step = moved + 1; step < last_; ++step) {
      const auto is_read = [&](size_t earlier) { return steps_.reads(step, earlier); };
      if (std::ranges::any_of(affected, is_read)) affected.push_back(step);
    }
    const std::vector<double> leeway = leeway_of(steps_.result(moved).dtype, exact_[moved]);
    std::vector<double> change(result.values.size());
    for (int trial = 0; trial < kTrials; ++trial) {
      store(moved, perturbed(exact_[moved].values, leeway, moved, trial));
      for (const size_t step : std::span(affected).subspan(1)) store(step, ask(step).values);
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
    for (const size_t step : affected) store(step, exact_[step].values);
    for (size_t i = 0; i < change.size(); ++i) result.bounds[i] += kMargin * change[i];
  }

  Answers ask(size_t step) {
    Answers answers = steps_.ask(needed_.questions[step]);
    const AicfDtype dtype = step == last_ ? dtype_ : steps_.result(step).dtype;
    for (size_t i = 0; i < answers.bounds.size(); ++i) {
      if (answers.bounds[i] >= 0) continue;
      answers.bounds[i] = default_bound(dtype, answers.values[i], precision_);
    }
    return answers;
  }

  void store(size_t step, std::span<const double> values) {
    const TensorDesc tensor = steps_.result(step);
    for (size_t i = 0; i < values.size(); ++i) {
      base::store_element(tensor.dtype, tensor.data, needed_.questions[step].positions[i],
                          values[i]);
    }
  }

  StepReferences steps_;
  AicfPrecision precision_;
  AicfDtype dtype_ = AICF_DTYPE_NONE;  // of what is asked for
  size_t last_ = 0;                    // the step that gives it
  NeededElements needed_;
  std::vector<Answers> exact_;  // of the steps before that
};

}  // namespace

void answer_by_decomposition(const core::Op& op, const AicfCall& call,
                             const AicfReferenceQuery& query, size_t threads) {
  const Answers answers = Composition(op, call, query, threads).answer();
  std::ranges::copy(answers.values, query.values);
  std::ranges::copy(answers.bounds, query.error_bounds);
}

}  // namespace aicf::harness
