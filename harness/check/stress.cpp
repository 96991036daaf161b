#include "harness/check/stress.hpp"

#include <atomic>
#include <chrono>
#include <ctime>
#include <thread>

#include "harness/check/axes.hpp"
#include "platform/parallel.hpp"

namespace aicf::harness {
namespace {

using Clock = std::chrono::steady_clock;

constexpr size_t kThreads = 4;
constexpr int kFewestRounds = 4;
constexpr int kMostRounds = 256;
constexpr int kLongestBurst = 1024;
constexpr std::clock_t kProcessorTimeForThreads = CLOCKS_PER_SEC / 16;
constexpr auto kTimeForBursts = std::chrono::milliseconds(80);

// The rounds of Lab::exercise that the plain runs leave unused.
constexpr uint64_t kFirstThreadRound = 16;
constexpr uint64_t kFirstTimedRound = 32;
constexpr uint64_t kNeighbourRound = 48;
constexpr uint64_t kTwiceRound = 49;

Finding blamed_on(Finding finding, Rule rule, std::string_view circumstance) {
  finding.rule = rule;
  finding.message = std::string(circumstance) + ", " + finding.message;
  return finding;
}

/// With other lengths wherever the variant accepts them.
core::Problem another_problem(Subject& subject, core::Problem problem) {
  for (const Axis& axis : axes_of(problem)) {
    const int64_t length = axis.length_in(problem.bound());
    auto other = subject.accept(axis.with_length(problem.bound(), length / 2), problem);
    if (!other && cost_of(problem) < 1e7) {
      other = subject.accept(axis.with_length(problem.bound(), 2 * length), problem);
    }
    if (other) problem = std::move(*other);
  }
  return problem;
}

/// Whether a second launch on the same buffers has the same inputs as the first.
bool keeps_inputs(const Exercise& exercise) {
  return std::ranges::none_of(exercise.layout().buffers(),
                              [](const Buffer& buffer) { return buffer.input && buffer.result; });
}

std::optional<Finding> launch_repeatedly(const State& state, Rig& rig, const Exercise& exercise,
                                         const Snapshot& alone, bool deterministic) {
  // Several launches in a row give a GPU's streams time to overlap.
  const int launches = rig.stream() != nullptr && keeps_inputs(exercise) ? 4 : 1;
  // In processor time, since on a busy machine threads would hardly meet within a span of the
  // clock.
  const std::clock_t end = std::clock() + kProcessorTimeForThreads;
  for (int round = 0; round < kFewestRounds || (round < kMostRounds && std::clock() < end);
       ++round) {
    rig.reload_results(exercise.data());
    for (int count = 0; count < launches; ++count) state.launch(rig.call());
    const Snapshot snapshot = rig.read();
    if (exercise.same_results(snapshot, alone)) continue;
    if (auto finding = exercise.judge(snapshot)) return finding;
    if (deterministic) {
      return Finding{Rule::determinism,
                     "it claims to be deterministic, but its bits change over many launches"};
    }
  }
  return std::nullopt;
}

/// What one thread works on.
struct Caller {
  Rig* rig;
  std::unique_ptr<Exercise> exercise;
  Snapshot alone{};
  std::optional<Finding> finding{};
};

std::vector<Caller> callers_for(Lab& lab, const State& state, const Case& trial) {
  std::vector<Caller> callers;
  for (size_t index = 0; index < kThreads; ++index) {
    Caller& caller = callers.emplace_back(Caller{
        &lab.rig(index), lab.exercise(trial.problem, trial.data, kFirstThreadRound + index)});
    caller.rig->arrange(caller.exercise->layout(), state.workspace_size());
  }
  return callers;
}

std::optional<Finding> run_side_by_side(
    Lab& lab, std::vector<Caller>& callers,
    const std::function<std::optional<Finding>(Caller&)>& work) {
  lab.subject().announce("launch from several threads");
  std::atomic<size_t> ready = 0;  // std::barrier loses wake-ups in MinGW's GCC 12
  platform::parallel_for(kThreads, kThreads, [&](size_t index) {
    for (++ready; ready < kThreads;) std::this_thread::yield();
    const core::DeviceScope scope(lab.subject().device());
    Caller& caller = callers[index];
    try {
      caller.finding = work(caller);
    } catch (const LaunchFailure& failure) {
      caller.finding = error_finding(
          Rule::threads, std::string("launch fails on several threads: ") + failure.what());
    }
  });
  for (const Caller& caller : callers) {
    if (caller.finding) return caller.finding;
  }
  return std::nullopt;
}

}  // namespace

std::optional<Finding> check_threads(Lab& lab, const State& state, const Case& trial) {
  std::vector<Caller> callers = callers_for(lab, state, trial);
  for (Caller& caller : callers) {
    caller.alone = state.run(*caller.rig, *caller.exercise);
    if (auto finding = caller.exercise->judge(caller.alone)) return finding;
  }
  const bool deterministic = lab.variant().has_flag(AICF_VARIANT_DETERMINISTIC);
  const auto repeat = [&](Caller& caller) {
    return launch_repeatedly(state, *caller.rig, *caller.exercise, caller.alone, deterministic);
  };
  // First with the cores left to the variant, whose own threads may race.
  if (std::optional<Finding> finding = repeat(callers[0])) {
    return finding->rule == Rule::determinism
               ? finding
               : blamed_on(*finding, Rule::race, "in one of many equal launches");
  }
  return run_side_by_side(lab, callers, [&](Caller& caller) {
    const std::optional<Finding> finding = repeat(caller);
    return !finding || finding->rule == Rule::determinism
               ? finding
               : blamed_on(*finding, Rule::threads, "when several threads launch it at once");
  });
}

std::optional<Finding> check_cold_start(Lab& lab, const core::Problem& problem) {
  const std::unique_ptr<State> state = State::prepare(lab, problem);
  if (!state) return std::nullopt;
  std::vector<Caller> callers = callers_for(lab, *state, {problem});
  for (Caller& caller : callers) caller.rig->load(caller.exercise->data());
  return run_side_by_side(lab, callers, [&](Caller& caller) -> std::optional<Finding> {
    // Without a free core, only a thread that wakes can interrupt another's short launch.
    const int64_t place = &caller - callers.data();
    if (place > 1) std::this_thread::sleep_for(std::chrono::microseconds(place * place * 15));
    state->launch(caller.rig->call());
    const std::optional<Finding> finding = caller.exercise->judge(caller.rig->read());
    if (!finding) return std::nullopt;
    return blamed_on(*finding, Rule::threads, "when the first launches of a process come at once");
  });
}

std::optional<Finding> check_one_input_twice(Lab& lab, const State& state,
                                             const core::Problem& problem) {
  const auto& specs = problem.inputs();
  // A plugin's op may write an input, or give the two different meanings.
  if (problem.op().plugin() != nullptr || problem.aliased_inputs() != 0 || specs.size() < 2 ||
      !specs[0] || !specs[1]) {
    return std::nullopt;
  }
  const auto layout_of = [](const formats::TensorSpec& spec) {
    return std::tie(spec.dtype, spec.shape, spec.strides, spec.offset);
  };
  if (layout_of(*specs[0]) != layout_of(*specs[1])) return std::nullopt;

  const auto source = lab.exercise(problem, DataKind::special, kTwiceRound);
  const Binding values = source->data().binding();
  const std::array<const TensorDesc*, 2> given{values.inputs()[0], values.inputs()[0]};
  const auto twice = lab.exercise(problem, DataKind::special, kTwiceRound, given);
  Rig& rig = lab.rig(1);  // the first stays arranged for the case itself
  rig.arrange(twice->layout(), state.workspace_size());
  if (twice->judge(state.run(rig, *twice))) return std::nullopt;  // the data alone is to blame
  rig.load(twice->data());
  AicfCall call = rig.call();
  std::vector<const TensorDesc*> inputs(call.inputs, call.inputs + call.num_inputs);
  inputs[1] = inputs[0];
  call.inputs = inputs.data();
  state.launch(call);
  const std::optional<Finding> finding = twice->judge(rig.read());
  if (!finding) return std::nullopt;
  return blamed_on(*finding, Rule::values, "with one tensor as its first two inputs");
}

std::optional<Finding> check_beside_another_plan(Lab& lab, const State& state,
                                                 const Exercise& exercise) {
  const core::Problem other = another_problem(lab.subject(), exercise.problem());
  std::unique_ptr<State> neighbour = State::prepare(lab, other);
  if (!neighbour) return std::nullopt;
  const auto its_exercise = lab.exercise(other, DataKind::noise, kNeighbourRound);
  lab.rig(1).arrange(its_exercise->layout(), neighbour->workspace_size());
  lab.subject().begin({other});
  neighbour->run(lab.rig(1), *its_exercise);
  lab.subject().begin({exercise.problem()});
  std::optional<Finding> finding = exercise.judge(state.run(lab.rig(), exercise));
  neighbour.reset();
  if (!finding) finding = exercise.judge(state.run(lab.rig(), exercise));
  if (!finding) return std::nullopt;
  return blamed_on(*finding, Rule::stale, "once " + text_of(other) + " was prepared and run too");
}

std::optional<Finding> check_under_timing(Lab& lab, const State& state, const Case& trial) {
  const std::array exercises{lab.exercise(trial.problem, trial.data, kFirstTimedRound),
                             lab.exercise(trial.problem, trial.data, kFirstTimedRound + 1)};
  Rig& timed = lab.rig(0);
  Rig& probe = lab.rig(1);
  timed.arrange(exercises[0]->layout(), state.workspace_size());
  probe.arrange(exercises[0]->layout(), 0);

  const Clock::time_point end = Clock::now() + kTimeForBursts;
  size_t turn = 0;
  for (int burst = 4; burst <= kLongestBurst && (turn < 2 || Clock::now() < end); burst *= 4) {
    lab.subject().announce("back-to-back launches");
    const Exercise& repeated = *exercises[turn++ % 2];
    const Exercise& fresh = *exercises[turn % 2];
    timed.load(repeated.data());
    probe.load(fresh.data());
    probe.wait();
    const AicfCall call = timed.call();
    AicfCall last = call;  // the same stream and workspace, so that it must wait its turn
    last.inputs = probe.call().inputs;
    last.outputs = probe.call().outputs;
    for (int count = 0; count < burst; ++count) state.launch(call);
    timed.reload_results(repeated.data(), {.workspace = std::nullopt});
    state.launch(call);
    state.launch(last);

    const Snapshot after_burst = timed.read();
    std::optional<Finding> finding = fresh.judge(probe.read());
    if (!finding) finding = repeated.judge(after_burst);
    if (finding) {
      return blamed_on(*finding, Rule::timed,
                       "after " + std::to_string(burst) + " launches back to back");
    }
  }
  return std::nullopt;
}

}  // namespace aicf::harness
