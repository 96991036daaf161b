// What the checks of one variant share, and the state of a problem that it has prepared.
#pragma once

#include <deque>
#include <future>
#include <map>
#include <memory>
#include <mutex>

#include "harness/check/exercise.hpp"
#include "harness/check/fence.hpp"
#include "harness/check/subject.hpp"

namespace aicf::harness {

class Lab {
 public:
  /// Makes the subject's device current while it lives.
  Lab(Subject& subject, uint64_t seed, bool without_guards);

  [[nodiscard]] Subject& subject() const { return *subject_; }
  [[nodiscard]] const core::LoadedVariant& variant() const { return subject_->variant(); }
  [[nodiscard]] uint64_t seed() const { return seed_; }
  [[nodiscard]] bool on_gpu() const { return subject_->device().is_gpu(); }

  /// Each has its own memory and stream.
  Rig& rig(size_t index = 0);

  /// Null where guard pages are not used: on a GPU, and without guards.
  [[nodiscard]] Fence* fence() { return on_gpu() || guard_ == 0 ? nullptr : &fence_; }

  /// The inputs are a function of the seed, the kind and `round` alone, so that a case reproduces.
  [[nodiscard]] std::unique_ptr<Exercise> exercise(
      const core::Problem& problem, DataKind kind, uint64_t round,
      std::span<const TensorDesc* const> given = {}) const;

  /// Begins on other threads the exercises that a case will ask for, with their references.
  void foresee(const Case& trial);
  /// Waits for those of them that were not asked for, and drops them.
  void forget(const Case& trial);

  /// A variant that cannot be captured is told so once, and then has its values checked without.
  [[nodiscard]] bool captures() const { return captures_; }
  void stop_capturing() { captures_ = false; }

 private:
  using ExerciseKey = std::tuple<std::string, DataKind, uint64_t>;

  [[nodiscard]] std::unique_ptr<Exercise> new_exercise(
      const core::Problem& problem, DataKind kind, uint64_t round,
      std::span<const TensorDesc* const> given = {}) const;

  Subject* subject_;
  core::DeviceScope scope_;
  uint64_t seed_;
  size_t guard_;
  bool captures_;
  std::deque<Rig> rigs_;
  Fence fence_;
  mutable std::mutex mutex_;
  mutable std::map<ExerciseKey, std::future<std::unique_ptr<Exercise>>> foreseen_;
};

/// Thrown when `prepare` or `query_workspace` breaks a rule.
struct PrepareFailure : std::runtime_error {
  explicit PrepareFailure(const std::string& message, Cause whose = Cause::plugin)
      : std::runtime_error(message), cause(whose) {}
  [[nodiscard]] Finding finding() const {
    return {.rule = Rule::prepare, .message = what(), .cause = cause};
  }
  Cause cause;
};

/// A prepared problem, released once the device is idle.
class State {
 public:
  /// Null if the variant declines the problem after all.
  static std::unique_ptr<State> prepare(Lab& lab, const core::Problem& problem,
                                        uint32_t call_flags = 0);
  State(const State&) = delete;
  State& operator=(const State&) = delete;
  ~State();

  [[nodiscard]] uint64_t workspace_size() const { return prepared_->workspace_size(); }
  /// Throws LaunchFailure or EnvironmentChange. It may be called from any thread.
  void launch(const AicfCall& call) const;
  /// Loads the rig, launches, and returns what the launch left.
  Snapshot run(Rig& rig, const Exercise& exercise, const Fill& fill = {}) const;

 private:
  State(Subject& subject, uint32_t call_flags) : subject_(&subject), call_flags_(call_flags) {}

  Subject* subject_;
  uint32_t call_flags_;
  std::optional<core::Prepared> prepared_;
};

/// Thrown when a variant's `launch` returns a failure.
struct LaunchFailure : std::runtime_error {
  using std::runtime_error::runtime_error;
};

/// Thrown when a variant has left the thread's floating-point modes changed. They are reset.
struct EnvironmentChange : std::runtime_error {
  using std::runtime_error::runtime_error;
};

}  // namespace aicf::harness
