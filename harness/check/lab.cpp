#include "harness/check/lab.hpp"

#include <aicf/base/error.hpp>
#include <aicf/base/random.hpp>
#include <cfenv>
#include <limits>

#include "harness/check/edits.hpp"
#include "harness/check/streams.hpp"

namespace aicf::harness {
namespace {

constexpr size_t kGuardBytes = 16 << 10;
constexpr uint64_t kLargestWorkspace = uint64_t{1} << 33;

/// By their effects, since a kernel may set a register that <cfenv> does not report.
void require_default_modes(std::string_view function) {
  const volatile float smallest = std::numeric_limits<float>::min();
  const volatile float subnormal = smallest / 2;
  const volatile float nudge = 0x1p-30F;
  const bool flushes = subnormal * 2 != smallest;
  const bool rounds_to_nearest = 1 + nudge == 1 && 1 - nudge == 1;
  if (!flushes && rounds_to_nearest) return;
  std::fesetenv(FE_DFL_ENV);
  throw EnvironmentChange(std::string(function) + " leaves its caller's thread " +
                          (flushes ? "flushing subnormals to zero" : "in another rounding mode"));
}

/// The problems and rounds with which a trial begins.
std::vector<std::pair<core::Problem, uint64_t>> exercises_of(const Case& trial) {
  if (trial.brief) return {{trial.problem, 0}};
  return {{trial.problem, 0}, {with_other_runtime_values(trial.problem), 1}};
}

}  // namespace

Lab::Lab(Subject& subject, uint64_t seed, bool without_guards)
    : subject_(&subject),
      scope_(subject.device()),
      seed_(seed),
      guard_(without_guards ? 0 : kGuardBytes),
      captures_(on_gpu()) {}

Rig& Lab::rig(size_t index) {
  while (rigs_.size() <= index) rigs_.emplace_back(subject_->device(), guard_);
  return rigs_[index];
}

std::unique_ptr<Exercise> Lab::exercise(const core::Problem& problem, DataKind kind, uint64_t round,
                                        std::span<const TensorDesc* const> given) const {
  std::unique_lock lock(mutex_);
  auto foreseen = foreseen_.empty() || !given.empty()
                      ? decltype(foreseen_)::node_type()
                      : foreseen_.extract({text_of(problem), kind, round});
  lock.unlock();
  return foreseen ? foreseen.mapped().get() : new_exercise(problem, kind, round, given);
}

void Lab::foresee(const Case& trial) {
  const std::scoped_lock lock(mutex_);
  for (const auto& [problem, round] : exercises_of(trial)) {
    const auto make = [this, problem = problem, kind = trial.data, round = round] {
      std::unique_ptr<Exercise> made = new_exercise(problem, kind, round);
      made->consult_reference();
      return made;
    };
    foreseen_[{text_of(problem), trial.data, round}] = std::async(std::launch::async, make);
  }
}

void Lab::forget(const Case& trial) {
  const std::scoped_lock lock(mutex_);
  for (const auto& [problem, round] : exercises_of(trial)) {
    foreseen_.erase({text_of(problem), trial.data, round});
  }
}

std::unique_ptr<Exercise> Lab::new_exercise(const core::Problem& problem, DataKind kind,
                                            uint64_t round,
                                            std::span<const TensorDesc* const> given) const {
  const DataOptions data{.seed = base::Random(seed_, round).next(),
                         .kind = kind,
                         .given = given.empty() ? problem.stated_inputs() : given};
  return std::make_unique<Exercise>(problem, guard_, data, variant().descriptor().precision);
}

std::unique_ptr<State> State::prepare(Lab& lab, const core::Problem& problem, uint32_t call_flags) {
  std::unique_ptr<State> state(new State(lab.subject(), call_flags));
  const auto make = [&] { state->prepared_.emplace(lab.variant(), problem, call_flags); };
  lab.subject().announce("prepare");
  try {
    if (!lab.captures()) {
      make();
    } else if (disturbs_capture(lab.rig().stream(), make)) {
      lab.stop_capturing();
      throw PrepareFailure("prepare broke a capture that was under way: it must wait for nothing");
    }
  } catch (const base::Error& error) {
    if (error.status() == AICF_NOT_IMPLEMENTED) {
      lab.subject().note_refusal(error.what());
      return nullptr;
    }
    // INVALID_ARGUMENT owns up to a mistake, as in a source that does not compile.
    throw PrepareFailure(std::string("prepare failed on a supported problem: ") + error.what(),
                         error.status() == AICF_INVALID_ARGUMENT ? Cause::plugin : Cause::unknown);
  }
  require_default_modes("prepare");
  if (state->workspace_size() > kLargestWorkspace) {
    throw PrepareFailure("query_workspace asks for " +
                         describe_bytes(static_cast<double>(state->workspace_size())));
  }
  return state;
}

State::~State() {
  subject_->device().drain();
  if (std::uncaught_exceptions() == 0) subject_->announce("release");
}

void State::launch(const AicfCall& call) const {
  Message message;
  AicfCall own = message.attach(call);
  own.flags = call_flags_;
  try {
    prepared_->launch(own);
  } catch (const base::Error&) {
    throw LaunchFailure(message.str().empty() ? "it gave no reason" : message.str());
  }
  require_default_modes("launch");
}

Snapshot State::run(Rig& rig, const Exercise& exercise, const Fill& fill) const {
  subject_->announce("launch");
  rig.load(exercise.data(), fill);
  launch(rig.call());
  return rig.read();
}

}  // namespace aicf::harness
