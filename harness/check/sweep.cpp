#include "harness/check/sweep.hpp"

#include <aicf/base/error.hpp>
#include <condition_variable>
#include <mutex>
#include <set>
#include <thread>
#include <utility>

#include "formats/error.hpp"
#include "formats/text.hpp"
#include "formats/workload.hpp"
#include "harness/check/limits.hpp"
#include "harness/check/plan.hpp"
#include "harness/check/planner.hpp"
#include "harness/check/shrink.hpp"
#include "harness/check/trial.hpp"
#include "harness/data/validator.hpp"
#include "loader/source_file.hpp"

namespace aicf::harness {
namespace {

constexpr size_t kMostFindings = 3;
constexpr size_t kMostFailedCases = 24;
constexpr size_t kMostOtherCases = 3;
constexpr size_t kColdStarts = 2;   // since threads may not meet on a busy machine
constexpr size_t kCasesAhead = 16;  // whose references in Python run beside the current one
constexpr size_t kCellsOfTellingMap = 32;
constexpr double kDearestRepeated = 1e8;  // in the units of cost_of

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
  Sweep(Lab& lab, const FindingSink& sink, size_t most_failed_cases)
      : lab_(&lab), sink_(&sink), most_failed_cases_(most_failed_cases) {}

  /// Goes on after a failure, since other cases may show other faults. The cases must outlive this.
  void run(std::span<const Case> cases) {
    const bool looks_ahead = script_of(lab_->subject().op()) != nullptr && cases.size() > 1;
    std::span<const Case> unseen = cases.first(looks_ahead ? cases.size() : 0);
    for (const Case& trial : cases) {
      if (ended_) return;
      for (; !unseen.empty() && std::cmp_less(unseen.data() - &trial, kCasesAhead);
           unseen = unseen.subspan(1)) {
        lab_->foresee(unseen.front());
      }
      const TrialResult outcome = run_trial(*lab_, trial);
      if (looks_ahead) lab_->forget(trial);
      if (!outcome.ran) continue;
      lab_->subject().count_case();
      ran_.push_back(&trial.problem);
      if (!outcome.finding && first_passed_ == nullptr) first_passed_ = &trial;
      if (!outcome.finding) continue;
      ++failed_cases_;
      ended_ = has_turned_wrong(*outcome.finding);
      if (!ended_) record(trial, *outcome.finding);
      ended_ = ended_ || failed_cases_ >= most_failed_cases_ || outcome.finding->rule == Rule::race;
    }
  }

  /// These are dear, and would only repeat a fault that is known.
  void run_past_limits(std::span<const Base> bases, VariantReport& report) {
    if (failed_cases_ != 0 || bases.empty()) return;
    if (const std::optional<Finding> finding = check_past_limits(*lab_, bases)) {
      ++failed_cases_;
      (*sink_)(*finding);
    } else if (!lab_->on_gpu()) {
      add_cold_cases(report);
      for (std::string& problem : vast_cases(lab_->subject(), bases)) {
        report.isolated_cases.emplace_back(Task::count, std::move(problem));
      }
    }
  }

  [[nodiscard]] Coverage coverage() const { return coverage_of(lab_->subject().claims(), ran_); }
  [[nodiscard]] size_t failed_cases() const { return failed_cases_; }

 private:
  struct Known {
    Finding finding;
    Rule first_rule;  // before shrinking
    size_t other_cases = 0;
  };

  /// The dearest ordinary problem of each dtype, since a table is often for one of them.
  void add_cold_cases(VariantReport& report) const {
    std::set<AicfDtype> dtypes;
    auto& cases = report.isolated_cases;
    for (auto problem = ran_.rbegin(); problem != ran_.rend(); ++problem) {
      if (cost_of(**problem) <= kOrdinaryCost && dtypes.insert(first_dtype(**problem)).second) {
        cases.insert(cases.end(), kColdStarts, {Task::cold, text_of(**problem)});
      }
    }
  }

  /// A variant that counts its launches fails on whichever case comes next, so the case is no clue.
  bool has_turned_wrong(const Finding& finding) {
    if (!known_.empty() || first_passed_ == nullptr || !finding.mismatch) return false;
    if (finding.rule == Rule::race) return false;
    Case again = *first_passed_;
    again.thorough = false;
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
      // A race may pass any smaller case by chance, which would make false clues.
      Finding smallest =
          concerns_streams(rule) || rule == Rule::race ? finding : shrink(*lab_, trial, finding);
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
  size_t most_failed_cases_;
  const Case* first_passed_ = nullptr;
  std::vector<Known> known_;
  std::vector<const core::Problem*> ran_;
  size_t failed_cases_ = 0;
  bool ended_ = false;
};

std::vector<Case> given_case(Subject& subject, const CheckOptions& options) {
  const core::Problem problem = subject.parse(options.problem);
  if (problem.is_empty()) subject.note_refusal("the case has no elements to write");
  if (problem.is_empty() || !subject.fit(problem)) return {};
  return {{problem, options.data, !options.quick}};
}

/// Those of its op that the variant accepts.
std::vector<Case> workload_cases(Subject& subject, const CheckOptions& options) {
  std::vector<Case> cases;
  for (const std::string& file : options.workloads) {
    for (const formats::WorkloadCase& listed : formats::read_workload(file)) {
      if (listed.problem.op != subject.op().name()) continue;
      const core::Problem problem =
          formats::within(listed.where, [&] { return subject.problem(listed.problem); });
      if (!subject.fit(problem)) continue;
      cases.push_back({.problem = problem, .brief = cost_of(problem) > kDearestRepeated});
    }
  }
  return cases;
}

/// People's own cases may be large, and a slow kernel that is working through one has not hung. So
/// while this lives the parent hears from the child, for as long as the work could take.
class Allowance {
 public:
  Allowance(const Subject& subject, const Case& trial)
      : thread_([this, &subject,
                 seconds = cost_of(trial.problem) * kSecondsPerCost](const std::stop_token& stop) {
          std::unique_lock lock(mutex_);
          for (int spent = 1; spent < seconds; ++spent) {
            if (wake_.wait_for(lock, stop, std::chrono::seconds(1),
                               [&] { return stop.stop_requested(); }))
              return;
            subject.show_life();
          }
        }) {}

 private:
  static constexpr double kSecondsPerCost = 3e-8;

  std::mutex mutex_;
  std::condition_variable_any wake_;
  std::jthread thread_;
};

void require_every_claim(VariantReport& report) {
  const std::vector<std::string> missed = unreached(report.coverage.claims);
  if (missed.empty() || report.cases == 0 || report.failed_cases != 0) return;
  report.obstacle = Obstacle::unreached_claim;
  report.unchecked_reason =
      "it claims " + base::join(missed, ", ") +
      ", but accepted no case with that: give it a sample that has it, or drop the claim";
}

}  // namespace

VariantReport sweep_variant(Subject& subject, const CheckOptions& options,
                            const FindingSink& sink) {
  VariantReport report;
  Lab lab(subject, options.seed, options.quick);
  Sweep sweep(lab, sink, options.for_gate ? 1 : kMostFailedCases);
  std::vector<Case> given;
  std::vector<Case> planned;
  bool is_given_valid = false;
  try {
    if (!options.problem.empty()) given = given_case(subject, options);
    std::ranges::move(workload_cases(subject, options), std::back_inserter(given));
    is_given_valid = true;

    loader::is_sweeping() = true;
    base::Random random(options.seed);
    const BaseSearch search = options.problem.empty() ? find_bases(subject, random) : BaseSearch{};
    for (const Finding& finding : search.findings) sink(finding);
    planned = plan_cases(subject, search.bases, random, options.quick);
    sweep.run(planned);
    loader::is_sweeping() = false;
    for (const Case& trial : given) {
      const Allowance allowance(subject, trial);
      sweep.run({&trial, 1});
    }
    loader::is_sweeping() = true;
    if (!options.quick) sweep.run_past_limits(search.bases, report);
  } catch (const base::Error& error) {
    report.unchecked_reason = error.what();
    const bool is_refused = !is_given_valid || (!options.problem.empty() && subject.cases() == 0);
    if (is_refused && error.status() == AICF_INVALID_ARGUMENT) {
      report.obstacle = Obstacle::invalid_case;
    }
  }
  loader::is_sweeping() = false;
  report.coverage = sweep.coverage();
  report.cases = subject.cases();
  report.failed_cases = sweep.failed_cases();
  if (options.problem.empty() && report.unchecked_reason.empty()) require_every_claim(report);
  if (report.cases == 0 && report.unchecked_reason.empty()) {
    report.obstacle = planned.empty() && given.empty() ? Obstacle::no_case : Obstacle::declined;
    report.unchecked_reason = subject.refusal().empty()
                                  ? "no case was found that it accepts; give it samples"
                                  : "it accepted no case on " + subject.device().label() + ": " +
                                        subject.refusal() + "; if it can run here, give it samples";
  }
  return report;
}

void try_simpler_cases(Subject& subject, const CheckOptions& options) {
  Lab lab(subject, options.seed, options.quick);
  const Case trial{subject.parse(options.problem), options.data};
  for (const Simplification& step : simplifications(subject, trial)) run_trial(lab, step.trial);
  run_trial(lab, {trial.problem, trial.data, true});  // which names the operand of a stray read
}

}  // namespace aicf::harness
