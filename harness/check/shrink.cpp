#include "harness/check/shrink.hpp"

#include <aicf/base/portable.hpp>
#include <bit>
#include <chrono>

#include "harness/check/arrangement.hpp"
#include "harness/check/axes.hpp"
#include "harness/check/trial.hpp"

namespace aicf::harness {
namespace {

constexpr auto kTimeToShrink = std::chrono::milliseconds(1500);

class Simplifier {
 public:
  Simplifier(Subject& subject, const Case& trial)
      : subject_(&subject), trial_(&trial), bound_(&trial.problem.bound()) {}

  std::vector<Simplification> run() {
    offer_shorter([](int64_t) { return 1; });
    offer(without_batch(*bound_));
    offer_fewer_features();
    offer_plainer_layouts();
    offer_shorter([](int64_t length) { return length / 8; });
    offer_shorter([](int64_t length) { return length / 2; });
    offer_shorter([](int64_t length) { return std::bit_floor<uint64_t>(length - 1); });
    offer_shorter([](int64_t length) { return std::bit_floor<uint64_t>(length - 1) + 1; });
    offer_shorter([](int64_t length) { return length - 8; });
    offer_shorter([](int64_t length) { return length - 1; });
    if (trial_->data != DataKind::noise) offer_data(DataKind::noise, "on plain noise");
    return std::move(found_);
  }

 private:
  bool offer(Draft draft, std::string clue = "") {
    const auto problem = subject_->accept(std::move(draft), trial_->problem);
    if (!problem) return false;
    const formats::ProblemSpec spec = problem->spec();
    const auto is_known = [&](const Simplification& known) {
      return known.trial.problem.spec() == spec;
    };
    if (spec != trial_->problem.spec() && std::ranges::none_of(found_, is_known)) {
      found_.push_back({{*problem, trial_->data, trial_->thorough}, std::move(clue)});
    }
    return true;
  }

  void offer_data(DataKind data, std::string clue) {
    found_.push_back({{trial_->problem, data, trial_->thorough}, std::move(clue)});
  }

  /// For each axis, the nearest length above the wanted one that the variant accepts.
  void offer_shorter(const std::function<int64_t(int64_t length)>& wanted) {
    for (const Axis& axis : axes_) {
      const int64_t length = axis.length_in(*bound_);
      for (int64_t multiple = 1; multiple < length; multiple *= 2) {
        const int64_t shorter = base::round_up(std::max<int64_t>(1, wanted(length)), multiple);
        if (shorter >= length) break;
        const Draft draft = axis.with_length(*bound_, shorter);
        if (offer(draft) || offer_repadded(draft)) break;
      }
    }
  }

  bool offer_repadded(const Draft& draft) {
    const auto problem = subject_->accept_or_pad(draft, trial_->problem);
    return problem && offer(problem->bound());
  }

  void offer_fewer_features() {
    const core::Op& op = trial_->problem.op();
    for (size_t input = 0; input < op.inputs().size(); ++input) {
      if ((op.inputs()[input]->flags & AICF_OPERAND_OPTIONAL) == 0) continue;
      Draft draft = *bound_;
      draft.inputs[input].reset();
      offer(std::move(draft), std::string("without ") + op.inputs()[input]->name);
    }
    for (const core::Op::Attribute& field : op.attributes()) {
      const std::string value =
          formats::attribute_value(*field.descriptor, op.default_attr().data());
      offer(with_attribute(*bound_, *field.descriptor, value),
            std::string("with ") + field.descriptor->name + " at its default");
    }
    offer(out_of_place(*bound_), "when it does not run in place");
  }

  void offer_plainer_layouts() {
    for (size_t slot = 0; slot < bound_->inputs.size() + bound_->outputs.size(); ++slot) {
      Draft draft = *bound_;
      formats::TensorSpec* operand = own_operands(draft)[slot];
      if (operand == nullptr) continue;
      *operand = densified(*operand);
      offer(draft, "when " + operand->name + " is dense, row-major and aligned");
    }
  }

  Subject* subject_;
  const Case* trial_;
  const Draft* bound_;
  std::vector<Axis> axes_ = axes_of(trial_->problem);
  std::vector<Simplification> found_;
};

/// Such trials run even when time is up, so that a small case's report does not depend on the load.
bool is_cheap(const Case& trial) {
  double work = 1;
  for (const Axis& axis : axes_of(trial.problem)) {
    work *= static_cast<double>(axis.length_in(trial.problem.bound()));
  }
  return !trial.thorough && work <= 1 << 16;
}

/// A lack of precision may show as a gross error at another size. But a gross error is not shrunk
/// until it passes for a lack of precision, which would send the author after the wrong cause.
/// In place, an element that is never written shows as a wrong value.
bool is_same_fault(Rule smaller, Rule found) {
  return smaller == found || (smaller == Rule::values && found == Rule::precision) ||
         (smaller == Rule::unwritten && found == Rule::values);
}

}  // namespace

std::vector<Simplification> simplifications(Subject& subject, const Case& trial) {
  return Simplifier(subject, trial).run();
}

Finding shrink(Lab& lab, Case trial, Finding finding) {
  trial.thorough =
      trial.thorough && (finding.rule == Rule::threads || finding.rule == Rule::timed ||
                         finding.rule == Rule::determinism || finding.rule == Rule::stale);
  const auto end = std::chrono::steady_clock::now() + kTimeToShrink;
  std::vector<std::string> clues;
  for (bool shrunk = true; shrunk;) {
    shrunk = false;
    clues.clear();
    for (Simplification& step : simplifications(lab.subject(), trial)) {
      if (std::chrono::steady_clock::now() > end && !is_cheap(step.trial)) break;
      TrialResult outcome = run_trial(lab, step.trial);
      if (outcome.finding && is_same_fault(outcome.finding->rule, finding.rule)) {
        trial = std::move(step.trial);
        finding = std::move(*outcome.finding);
        shrunk = true;
        break;
      }
      if (outcome.ran && !outcome.finding && !step.clue.empty()) clues.push_back(step.clue);
    }
  }
  if (finding.rule == Rule::values && trial.data == DataKind::noise) {
    const TrialResult outcome = run_trial(lab, {trial.problem, DataKind::unit});
    if (outcome.ran && !outcome.finding) clues.emplace_back("on inputs between 0 and 1");
  }
  for (const std::string& clue : clues) finding.notes.push_back("it passes " + clue);
  return finding;
}

}  // namespace aicf::harness
