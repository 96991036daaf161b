// The one way in which aicf runs a plugin's code in another process: `aicf --worker ROLE`.
//
// A request is a line of fields, as in core/store/line_format.hpp. The worker answers with
// messages, which are such lines whose first field is a topic. It announces each step before it
// calls into a plugin, so that a crash or a hang can be put down to that step.
#pragma once

#include <array>
#include <cmath>
#include <functional>
#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "core/store/line_format.hpp"
#include "platform/child.hpp"

namespace aicf::core {

constexpr std::string_view kWorkerOption = "--worker";

enum class WorkerRole { kCheck, kGate, kRace, kWatch };
constexpr std::array<std::string_view, 4> kWorkerRoleNames{"check", "gate", "race", "watch"};

/// How a worker ended that owed an answer.
struct WorkerDeath {
  platform::ChildEnd end{};
  std::string step{};       ///< the last that it announced; empty if it was in none
  std::string details{};    ///< the fields that came with that step
  std::string gpu_fault{};  ///< what ruined its CUDA context, if it ended for that
  double hung_for = 0;      ///< seconds; 0 unless it ran out of time
  std::string op_work{};    ///< the op's own code that it hung in, such as "the reference of a.b"

  /// Whether it crashed, exited or hung within a step, and was not ended from outside.
  [[nodiscard]] bool is_fault_of_step() const;
  /// Such as "crashed (Segmentation fault)" or "did not finish within 20 s".
  [[nodiscard]] std::string how() const;
  /// The step, and `how`.
  [[nodiscard]] std::string describe() const;
};

/// The worker is killed when one of these is reached.
struct WorkerLimits {
  double silence = HUGE_VAL;          ///< seconds without a message
  double total = HUGE_VAL;            ///< seconds for the whole answer
  std::function<bool()> cancelled{};  ///< asked ten times a second or more
};

/// The parent's side, for one thread at a time. The process starts with the first request, and
/// again after a death. In a forked child it leaves the parent's worker alone.
class WorkerProcess {
 public:
  using OnMessage = std::function<void(std::string_view topic, Fields fields)>;

  /// The command's arguments, if any, are a tool that the worker runs under.
  explicit WorkerProcess(WorkerRole role, platform::ChildCommand command = {});
  ~WorkerProcess() { stop(); }
  WorkerProcess(const WorkerProcess&) = delete;
  WorkerProcess& operator=(const WorkerProcess&) = delete;

  /// Hands on the messages of the answer, and returns nothing once that is complete. Throws the
  /// base::Error that the worker met, or ERROR if it cannot be started.
  [[nodiscard]] std::optional<WorkerDeath> ask(const std::string& request,
                                               const WorkerLimits& limits,
                                               const OnMessage& on_message);
  /// For a worker that has answered its only request. Nothing if it exits cleanly.
  [[nodiscard]] std::optional<WorkerDeath> await_exit(const WorkerLimits& limits);

  [[nodiscard]] bool is_running() const;
  void stop();

 private:
  std::optional<WorkerDeath> listen(const WorkerLimits& limits, const OnMessage& on_message);
  bool take_messages(const OnMessage& on_message);

  WorkerRole role_;
  platform::ChildCommand command_;
  std::unique_ptr<platform::Child> child_;
  uint32_t generation_ = 0;
  std::string unread_;
  WorkerDeath death_;  // were it to die now
  bool is_idle_ = false;
  std::vector<std::string> op_work_;  // that has begun and not ended
};

/// The worker's side. Any thread may send.
class WorkerChannel {
 public:
  /// Waits for a request and has it answered. False once the parent has let go.
  bool answer_next(const std::function<void(Fields request)>& answer);

  void send(std::string_view topic, std::string_view fields = {});
  void announce(std::string_view step, std::string_view details = {});
  /// Says that the last step is still under way.
  void show_life();
  /// Around an op's own code, within a step or beside it.
  void begin_op_work(std::string_view what);
  void end_op_work();
  /// Ends the last step, and lifts the limit on silence until the next.
  void go_idle();
  [[noreturn]] void die_of_gpu_fault(std::string_view fault);

 private:
  platform::ParentLink parent_;
  std::mutex mutex_;
};

}  // namespace aicf::core
