#include "harness/check/sweep.hpp"

#include <aicf/sdk/call.hpp>

#include "harness/check/plan.hpp"
#include "harness/check/shrink.hpp"
#include "harness/check/trial.hpp"

namespace aicf::harness {
namespace {

constexpr size_t kMostFindings = 3;
constexpr size_t kMostFailedCases = 24;
constexpr size_t kMostOtherCases = 3;
constexpr size_t kCellsOfTellingMap = 32;

/// These hold on any case, and are slow to show, so nothing is gained by shrinking.
bool concerns_streams(Rule rule) {
  return rule == Rule::stream || rule == Rule::synchronises || rule == Rule::allocates ||
         rule == Rule::capture;
}

size_t cells_of(const Finding& finding) {
  return finding.map.size() < 2 ? 0 : (finding.map.size() - 1) * finding.map[1].size();
}

class Sweep {
 public:
  Sweep(Lab& lab, const FindingSink& sink) : lab_(&lab), sink_(&sink) {}

  /// Goes on after a failure, since other cases may show other faults.
  void run(std::span<const Case> cases) {
    for (const Case& trial : cases) {
      const TrialResult outcome = run_trial(*lab_, trial);
      if (outcome.ran) lab_->subject().count_case();
      if (outcome.ran && !outcome.finding && first_passed_ == nullptr) first_passed_ = &trial;
      if (!outcome.finding) continue;
      ++failed_cases_;
      if (has_turned_wrong(*outcome.finding)) return;
      record(trial, *outcome.finding);
      if (failed_cases_ >= kMostFailedCases) return;
    }
  }

  [[nodiscard]] size_t failed_cases() const { return failed_cases_; }

 private:
  struct Known {
    Finding finding;
    Rule first_rule;  // before shrinking
    size_t other_cases = 0;
  };

  /// A variant that counts its launches fails on whichever case comes next, so the case is no clue.
  bool has_turned_wrong(const Finding& finding) {
    if (!known_.empty() || first_passed_ == nullptr || !finding.mismatch) return false;
    const Case again{first_passed_->problem, first_passed_->data};
    std::optional<Finding> relapse = run_trial(*lab_, again).finding;
    if (!relapse || !run_trial(*lab_, again).finding) return false;
    relapse->rule = Rule::timed;
    relapse->message = "it passed this case at first, and fails it after many launches";
    (*sink_)(*relapse);
    return true;
  }

  void record(const Case& trial, const Finding& finding) {
    const Rule rule = finding.rule;
    if (concerns_streams(rule)) lab_->stop_capturing();
    auto known = std::ranges::find(known_, rule, &Known::first_rule);
    if (known == known_.end() && known_.size() < kMostFindings) {
      Finding smallest = concerns_streams(rule) ? finding : shrink(*lab_, trial, finding);
      known = std::ranges::find(known_, smallest.rule,
                                [](const Known& other) { return other.finding.rule; });
      if (known == known_.end()) known = known_.insert(known, {std::move(smallest), rule});
    }
    if (known == known_.end()) return;
    if (finding.problem != known->finding.problem) add_example(*known, finding);
    (*sink_)(known->finding);
  }

  static void add_example(Known& known, const Finding& example) {
    if (known.other_cases++ < kMostOtherCases) {
      known.finding.notes.push_back("it also fails " + example.problem + ", on " +
                                    std::string(name_of(example.data)) + " data");
    }
    // The smallest case is often one element, whose map shows no pattern.
    if (cells_of(known.finding) < kCellsOfTellingMap && cells_of(example) >= kCellsOfTellingMap) {
      known.finding.map = example.map;
      known.finding.map[0] = "in " + example.problem + ", " + example.map[0];
    }
  }

  Lab* lab_;
  const FindingSink* sink_;
  const Case* first_passed_ = nullptr;
  std::vector<Known> known_;
  size_t failed_cases_ = 0;
};

/// No tool watches the gate's memory, so its quick check keeps the guard bands.
Lab lab_for(Subject& subject, const CheckOptions& options) {
  return {subject, options.seed, options.quick && !options.for_gate};
}

std::vector<Case> cases_for(Subject& subject, const CheckOptions& options,
                            const FindingSink& sink) {
  if (!options.problem.empty()) {
    const core::Problem problem = subject.parse(options.problem);
    if (problem.is_empty()) subject.note_refusal("the case has no elements to write");
    if (problem.is_empty() || !subject.fit(problem)) return {};
    return {{problem, options.data, !options.quick}};
  }
  Random random(options.seed);
  const BaseSearch search = find_bases(subject, random);
  for (const Finding& finding : search.findings) sink(finding);
  return plan_cases(subject, search.bases, random, options.quick);
}

}  // namespace

VariantReport sweep_variant(Subject& subject, const CheckOptions& options,
                            const FindingSink& sink) {
  VariantReport report;
  Lab lab = lab_for(subject, options);
  Sweep sweep(lab, sink);
  try {
    sweep.run(cases_for(subject, options, sink));
  } catch (const sdk::Error& error) {
    report.unchecked_reason = error.what();
    if (!options.problem.empty() && subject.cases() == 0 &&
        error.status() == AICF_INVALID_ARGUMENT) {
      report.obstacle = Obstacle::invalid_case;
    }
  }
  report.cases = subject.cases();
  report.failed_cases = sweep.failed_cases();
  if (report.cases == 0 && report.unchecked_reason.empty()) {
    report.obstacle = Obstacle::no_case;
    report.unchecked_reason =
        subject.refusal().empty()
            ? "no case was found that it accepts; give it samples"
            : "it accepted no case on " + subject.device().label() + ": " + subject.refusal();
  }
  return report;
}

void try_simpler_cases(Subject& subject, const CheckOptions& options) {
  Lab lab = lab_for(subject, options);
  const Case trial{subject.parse(options.problem), options.data};
  for (const Simplification& step : simplifications(subject, trial)) run_trial(lab, step.trial);
}

}  // namespace aicf::harness
