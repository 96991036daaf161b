#include "harness/check/lab.hpp"

#include <aicf/base/error.hpp>
#include <aicf/base/random.hpp>
#include <cfenv>
#include <limits>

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
