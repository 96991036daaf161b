// A case is prepared once and launched three times on the same buffers:
//
//   1. on poisoned outputs and workspace, from a graph if it runs on a GPU
//   2. on new inputs and run-time attributes, over what the first launch left
//   3. on those inputs again, over other junk
//
// A brief case gets the first launch alone, without a graph. On the CPU, either kind is then
// launched between guard pages.
#include "harness/check/trial.hpp"

#include <aicf/base/error.hpp>
#include <cmath>
#include <future>

#include "harness/check/streams.hpp"
#include "harness/check/stress.hpp"

namespace aicf::harness {
namespace {

constexpr Fill kLeftOver{std::nullopt, std::nullopt};
// A large negative number, which unlike NaN does not pass through arithmetic unchanged.
constexpr Fill kJunk{std::byte{0xF7}, std::byte{0x5A}};

constexpr double kSamplesOfBriefCase = 0.25;
// In the units of cost_of.
constexpr double kDearestFenced = 1e7;
constexpr double kDearestFencedTwice = 1e6;
constexpr double kCostOfReruns = 2e8;

bool is_about_values(const Finding& finding) { return finding.mismatch.has_value(); }

Finding recast(Finding finding, Rule rule, std::string message) {
  finding.rule = rule;
  finding.message = std::move(message);
  return finding;
}

/// Whether two launches went wrong in one way, though sums in another order may differ a little.
bool agree(const Mismatch& one, const Mismatch& other) {
  if (one.coordinates != other.coordinates) return false;
  if (one.got == other.got || (std::isnan(one.got) && std::isnan(other.got))) return true;
  return std::abs(one.got - other.got) <= 2 * one.bound + std::abs(one.got) / 64;
}

/// `supported` must give one answer, wherever the data lies and whatever is read at launch.
std::optional<Finding> check_purity(Subject& subject, const core::Problem& problem,
                                    const core::Problem& other_values) {
  subject.announce("supported");
  const AicfPriority first = subject.variant().fit(problem).priority;
  core::CallFrame frame(problem);
  const auto nowhere = [](const TensorDesc& tensor) {
    return reinterpret_cast<void*>(uintptr_t{3} *
                                   tensor.alignment);  // in a page that is never mapped
  };
  for (uint32_t slot = 0; slot < frame.call().num_inputs; ++slot) {
    frame.input(slot).data = nowhere(frame.input(slot));
  }
  for (uint32_t slot = 0; slot < frame.call().num_outputs; ++slot) {
    frame.output(slot).data = nowhere(frame.output(slot));
  }
  const AicfPriority moved = subject.variant().fit(problem, frame).priority;
  const AicfPriority revalued = subject.variant().fit(other_values).priority;
  const AicfPriority again = subject.variant().fit(problem).priority;
  if (first <= AICF_UNSUPPORTED || again != first || (moved != first && revalued != first)) {
    return Finding{Rule::supported, "supported gives different answers for one problem"};
  }
  if (moved != first) {
    return Finding{Rule::supported, "the answer of supported changes with the data pointers"};
  }
  if (revalued != first) {
    return Finding{Rule::supported,
                   "the answer of supported changes with the value of a run-time attribute"};
  }
  return std::nullopt;
}

class Trial {
 public:
  Trial(Lab& lab, const Case& trial, const State& state)
      : lab_(&lab), case_(&trial), state_(&state), rig_(&lab.rig()) {}

  std::optional<Finding> run(const core::Problem& other_values) {
    if (case_->brief) return run_briefly();
    // Data and reference take far longer than a launch, so the two sets are made side by side.
    auto upcoming = std::async(std::launch::async, [&] {
      std::unique_ptr<Exercise> exercise = lab_->exercise(other_values, case_->data, 1);
      exercise->consult_reference();
      return exercise;
    });
    const auto first = lab_->exercise(case_->problem, case_->data, 0);
    rig_->arrange(first->layout(), state_->workspace_size());
    if (auto finding = first_launch(*first)) return finding;

    const std::unique_ptr<Exercise> second = upcoming.get();
    const Snapshot reused = state_->run(*rig_, *second, kLeftOver);
    if (auto finding = second->judge(reused)) return explain_second(*finding, *second, reused);

    const Snapshot repeated = state_->run(*rig_, *second, kJunk);
    if (auto finding = second->judge(repeated)) return explain(*finding, *second, repeated, kJunk);
    if (lab_->variant().has_flag(AICF_VARIANT_DETERMINISTIC | AICF_VARIANT_BATCH_INVARIANT) &&
        !second->same_results(reused, repeated)) {
      return Finding{Rule::determinism,
                     "it claims to be deterministic, but the same inputs gave other bits"};
    }
    // Any earlier, other addresses would cure a variant that remembers data by its address.
    launch_between_guard_pages(*second);
    if (!lab_->on_gpu()) {
      if (auto finding = check_one_input_twice(*lab_, *state_, case_->problem)) return finding;
    }
    if (auto finding = launch_on_wrong_indices()) return finding;
    if (!case_->thorough) return std::nullopt;
    if (lab_->captures()) {
      if (auto finding = check_for_waiting(*lab_, *state_, *second)) return finding;
    }
    if (auto finding = check_beside_another_plan(*lab_, *state_, *second)) return finding;
    if (auto finding = check_under_timing(*lab_, *state_, *case_)) return finding;
    return check_threads(*lab_, *state_, *case_);
  }

 private:
  std::optional<Finding> run_briefly() {
    const auto exercise = lab_->exercise(case_->problem, case_->data, 0);
    rig_->arrange(exercise->layout(), state_->workspace_size());
    const Snapshot snapshot = state_->run(*rig_, *exercise);
    exercise->consult_reference(kSamplesOfBriefCase);
    if (auto finding = exercise->judge(snapshot)) return explain(*finding, *exercise, snapshot, {});
    launch_between_guard_pages(*exercise);
    return std::nullopt;
  }

  /// It may refuse them, or give any result, but must stay within its tensors.
  std::optional<Finding> launch_on_wrong_indices() {
    const core::Problem& problem = case_->problem;
    for (uint32_t input = 0; input < problem.inputs().size(); ++input) {
      const AicfOperandDesc& operand = *problem.op().inputs()[input];
      if (!problem.inputs()[input] || (operand.flags & AICF_OPERAND_INDEX) == 0) continue;
      Rig& rig = lab_->rig(1);  // the first stays arranged for the case itself
      const Exercise exercise(problem, rig.guard(), {.seed = lab_->seed(), .spoilt_input = input},
                              AICF_PRECISION_FULL);
      const std::string circumstance = std::string("on wrong indices in ") + operand.name;
      const auto launch = [&](const AicfCall& call) {
        lab_->subject().announce("launch " + circumstance);
        try {
          state_->launch(call);
        } catch (const LaunchFailure&) {  // NOLINT(bugprone-empty-catch): it has refused them
        }
      };
      rig.arrange(exercise.layout(), state_->workspace_size());
      rig.load(exercise.data());
      launch(rig.call());
      if (std::optional<Finding> finding = exercise.judge_memory(rig.read())) {
        finding->message += ", " + circumstance;
        return finding;
      }
      for (const Fence::Side side : {Fence::Side::end, Fence::Side::start}) {
        if (Fence* fence = lab_->fence())
          launch(fence->place(exercise.data(), state_->workspace_size(), side, std::nullopt));
      }
    }
    return std::nullopt;
  }

  /// A stray read ends the process, and the parent learns from the last step where it was.
  void launch_between_guard_pages(const Exercise& exercise) {
    Fence* fence = lab_->fence();
    const double cost = cost_of(case_->problem);
    if (fence == nullptr || (cost > kDearestFenced && !case_->thorough)) return;
    const std::span<const Buffer> buffers = exercise.layout().buffers();
    const auto launch = [&](Fence::Side side, std::optional<size_t> only) {
      lab_->subject().announce(
          std::string(step::fenced) +
          (side == Fence::Side::end ? "past the end of " : "before the start of ") +
          (only ? buffers[*only].operand->name : "an operand or the workspace"));
      state_->launch(fence->place(exercise.data(), state_->workspace_size(), side, only));
    };
    for (const Fence::Side side : {Fence::Side::end, Fence::Side::start}) {
      // One at a time, the operand can be named.
      for (size_t only = 0; case_->thorough && only < buffers.size(); ++only) launch(side, only);
      launch(side, std::nullopt);
      if (cost > kDearestFencedTwice && !case_->thorough) return;
    }
  }

  std::optional<Finding> first_launch(const Exercise& exercise) {
    Replay replay = lab_->captures() ? replay_launch(*lab_, *state_, exercise, {})
                                     : Replay{.snapshot = state_->run(*rig_, exercise)};
    if (replay.finding) return replay.finding;
    const std::optional<Finding> finding = exercise.judge(*replay.snapshot);
    if (!finding) return std::nullopt;
    if (lab_->captures() && is_about_values(*finding) && always_passes(exercise, {})) {
      // A plain launch is right every time, so the graph is to blame if it is wrong every time.
      for (int rerun = 0; rerun < reruns(); ++rerun) {
        replay = replay_launch(*lab_, *state_, exercise, {});
        if (replay.snapshot && !exercise.judge(*replay.snapshot)) return as_race(*finding);
      }
      return explain_wrong_replay(*lab_, *state_, exercise);
    }
    return explain(*finding, exercise, *replay.snapshot, {});
  }

  /// With the device idle before and after, so that work on a stray stream counts too.
  std::optional<Finding> retry(const Exercise& exercise, const Fill& fill, const State& state) {
    lab_->subject().announce("launch");
    rig_->load(exercise.data(), fill);
    rig_->wait();
    state.launch(rig_->call());
    if (lab_->on_gpu()) platform::cuda::synchronize_device();
    return exercise.judge(rig_->read());
  }

  bool always_passes(const Exercise& exercise, const Fill& fill) {
    return !is_unsteady(nullptr, exercise, fill);
  }

  [[nodiscard]] int reruns() const {
    return static_cast<int>(std::clamp(kCostOfReruns / (1 + cost_of(case_->problem)), 2.0, 16.0));
  }

  /// Whether the same launch ever ends otherwise than with `wrong`, or, for null, rightly.
  bool is_unsteady(const Mismatch* wrong, const Exercise& exercise, const Fill& fill) {
    for (int rerun = 0; rerun < reruns(); ++rerun) {
      const std::optional<Finding> again = retry(exercise, fill, *state_);
      if (again.has_value() != (wrong != nullptr)) return true;
      if (again && again->mismatch && !agree(*wrong, *again->mismatch)) return true;
    }
    return false;
  }

  static Finding as_race(Finding finding) {
    return recast(std::move(finding), Rule::race,
                  "the same launch on the same inputs gives other results each time: a race, or "
                  "state that it keeps between launches");
  }

  /// Looks for a cause of wrong values by launching again, at first just as before, and then in
  /// kinder circumstances.
  Finding explain(Finding finding, const Exercise& exercise, const Snapshot& snapshot,
                  const Fill& fill) {
    if (!is_about_values(finding)) return finding;
    if (is_unsteady(&*finding.mismatch, exercise, fill)) return as_race(std::move(finding));
    if (state_->workspace_size() != 0 && always_passes(exercise, {fill.outputs, std::byte{0}})) {
      return recast(std::move(finding), Rule::workspace,
                    "it is right only if the workspace starts as zeros");
    }
    if (always_passes(exercise, {std::byte{0}, fill.workspace})) {
      return recast(std::move(finding), Rule::unwritten,
                    "it is right only if the output starts as zeros");
    }
    if (finding.rule == Rule::unwritten) return explain_poison(std::move(finding), exercise);
    if (lab_->variant().descriptor().precision != AICF_PRECISION_BF16 &&
        std::isfinite(finding.mismatch->got) && finding.mismatch->got != 0 &&
        exercise.is_merely_imprecise(snapshot)) {
      return recast(std::move(finding), Rule::precision,
                    "the errors are small, but too large for the precision that it claims");
    }
    return finding;
  }

  /// A NaN keeps its payload through a CPU's arithmetic, so poison may have come from elsewhere.
  Finding explain_poison(Finding finding, const Exercise& exercise) {
    std::optional<Finding> over_junk = retry(exercise, {kJunk.outputs, kPoison}, *state_);
    if (!over_junk || over_junk->rule != Rule::values) return finding;
    over_junk->notes.emplace_back(
        "its NaN comes from memory that it must not read: a gap, a guard band or fresh workspace");
    return *over_junk;
  }

  Finding explain_second(Finding finding, const Exercise& exercise, const Snapshot& snapshot) {
    if (!is_about_values(finding)) return finding;
    const std::optional<Finding> again = retry(exercise, {}, *state_);
    if (again && again->mismatch && is_unsteady(&*again->mismatch, exercise, {})) {
      return as_race(std::move(finding));
    }
    if (!again) {
      const std::optional<Finding> over_junk = retry(exercise, kJunk, *state_);
      return over_junk ? explain(*over_junk, exercise, snapshot, kJunk)
                       : as_race(std::move(finding));
    }
    if (const auto fresh = State::prepare(*lab_, exercise.problem())) {
      rig_->arrange(exercise.layout(), std::max(state_->workspace_size(), fresh->workspace_size()));
      if (!retry(exercise, {}, *fresh)) {
        const bool revalued = exercise.problem().spec() != case_->problem.spec();
        return recast(std::move(finding), Rule::stale,
                      "it remembers an earlier call: a second launch on the same buffers is wrong, "
                      "with new data" +
                          (revalued ? " and as " + text_of(exercise.problem()) : ""));
      }
    }
    return explain(std::move(finding), exercise, snapshot, {});
  }

  Lab* lab_;
  const Case* case_;
  const State* state_;
  Rig* rig_;
};

TrialResult run_checks(Lab& lab, const Case& trial) {
  const core::Problem other_values =
      trial.brief ? trial.problem : with_other_runtime_values(trial.problem);
  if (!trial.brief) {
    if (auto finding = check_purity(lab.subject(), trial.problem, other_values)) {
      return {.finding = finding};
    }
  }
  std::unique_ptr<State> state = State::prepare(lab, trial.problem);
  if (!state) return {.ran = false};
  std::optional<Finding> finding = Trial(lab, trial, *state).run(other_values);
  state.reset();
  if (!finding && !trial.brief && lab.variant().has_flag(AICF_VARIANT_BATCH_INVARIANT)) {
    finding = check_batch_invariance(lab, trial);
  }
  return {.finding = finding};
}

TrialResult outcome_of(Lab& lab, const std::function<TrialResult()>& checks) {
  try {
    return checks();
  } catch (const EnvironmentChange& change) {
    return {.finding = Finding{Rule::environment, change.what()}};
  } catch (const NoTestData& error) {
    lab.subject().note_refusal(error.what());
    return {.ran = false};
  } catch (const PrepareFailure& failure) {
    return {.finding = failure.finding()};
  } catch (const LaunchFailure& failure) {
    return {.finding =
                error_finding(Rule::launch, std::string("launch failed on a supported problem: ") +
                                                failure.what())};
  }
}

void throw_if_faulted(const Lab& lab) {
  if (const std::string fault = lab.on_gpu() ? gpu_fault() : ""; !fault.empty()) {
    throw GpuFault(fault);
  }
}

}  // namespace

TrialResult run_trial(Lab& lab, const Case& trial) {
  return run_trial(lab, trial, [&] { return run_checks(lab, trial); });
}

TrialResult run_trial(Lab& lab, const Case& trial, const std::function<TrialResult()>& checks) {
  lab.subject().begin(trial);
  TrialResult outcome;
  try {
    outcome = outcome_of(lab, checks);
  } catch (const base::Error&) {
    throw_if_faulted(lab);
    throw;
  }
  if (outcome.finding) {
    throw_if_faulted(lab);
    outcome.finding->problem = text_of(trial.problem);
    outcome.finding->data = trial.data;
  }
  return outcome;
}

}  // namespace aicf::harness
