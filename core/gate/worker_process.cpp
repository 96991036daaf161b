#include "core/gate/worker_process.hpp"

#include <fmt/core.h>

#include <aicf/base/error.hpp>
#include <algorithm>
#include <chrono>
#include <cstdlib>
#include <utility>

#include "loader/locations.hpp"
#include "loader/nvidia_libraries.hpp"
#include "platform/process.hpp"

namespace aicf::core {
namespace {

using EndKind = platform::ChildEnd::Kind;

constexpr std::string_view kStepTopic = "step";
constexpr std::string_view kAliveTopic = "alive";
constexpr std::string_view kIdleTopic = "idle";
constexpr std::string_view kGpuFaultTopic = "gpu fault";
constexpr std::string_view kOpWorkTopic = "op work";
constexpr std::string_view kOpWorkEndTopic = "op work ends";
// Either of these ends an answer.
constexpr std::string_view kDoneTopic = "done";
constexpr std::string_view kErrorTopic = "error";

}  // namespace

bool WorkerDeath::is_fault_of_step() const {
  return !step.empty() && op_work.empty() && end.kind != EndKind::cancelled &&
         !end.killed_from_outside();
}

std::string WorkerDeath::how() const {
  if (!gpu_fault.empty()) return "brought the GPU's context down: " + gpu_fault;
  return end.describe() + (hung_for > 0 ? fmt::format(" within {:.4g} s", hung_for) : "");
}

std::string WorkerDeath::describe() const {
  if (!op_work.empty()) return op_work + " " + how();
  return (step.empty() ? "the worker process" : step) + " " + how();
}

WorkerProcess::WorkerProcess(WorkerRole role, platform::ChildCommand command)
    : role_(role), command_(std::move(command)) {}

bool WorkerProcess::is_running() const {
  return child_ != nullptr && generation_ == platform::generation() && !child_->end();
}

void WorkerProcess::stop() {
  if (child_ != nullptr && generation_ != platform::generation()) {
    platform::abandon(child_.release());
  }
  child_ = nullptr;
  unread_.clear();
}

std::optional<WorkerDeath> WorkerProcess::ask(const std::string& request,
                                              const WorkerLimits& limits,
                                              const OnMessage& on_message) {
  if (!is_running()) {
    stop();
    platform::ChildCommand command = command_;
    command.arguments.push_back(loader::command_path());
    command.arguments.emplace_back(kWorkerOption);
    command.arguments.emplace_back(kWorkerRoleNames.at(static_cast<size_t>(role_)));
    command.environment.push_back(loader::nvidia_libraries_for_worker());
    child_ = std::make_unique<platform::Child>(command);
    generation_ = platform::generation();
  }
  death_ = {};
  is_idle_ = false;
  op_work_.clear();
  child_->write(request + "\n");
  return listen(limits, on_message);
}

std::optional<WorkerDeath> WorkerProcess::await_exit(const WorkerLimits& limits) {
  const std::optional<WorkerDeath> death = listen(limits, [](std::string_view, Fields) {});
  return death && !death->end.clean() ? death : std::nullopt;
}

std::optional<WorkerDeath> WorkerProcess::listen(const WorkerLimits& limits,
                                                 const OnMessage& on_message) {
  using Clock = std::chrono::steady_clock;
  const auto seconds_since = [](Clock::time_point then) {
    return std::chrono::duration<double>(Clock::now() - then).count();
  };
  const auto ended = [&](platform::ChildEnd end) {
    stop();
    death_.end = end;
    if (end.kind == EndKind::timed_out) death_.hung_for = std::min(limits.silence, limits.total);
    if (end.kind == EndKind::timed_out && !op_work_.empty()) death_.op_work = op_work_.front();
    return death_;
  };
  const Clock::time_point started = Clock::now();
  for (Clock::time_point heard = started;;) {
    // Asked before reading, so that its last words are not lost.
    const std::optional<platform::ChildEnd> end = child_->end();
    const bool has_news = child_->read_into(unread_);
    if (seconds_since(started) >= limits.total) return ended({EndKind::timed_out});
    if (has_news) {
      if (take_messages(on_message)) return std::nullopt;
      heard = Clock::now();
    } else if (end) {
      return ended(*end);
    }
    if (limits.cancelled && limits.cancelled()) return ended({EndKind::cancelled});
    if (!is_idle_ && seconds_since(heard) >= limits.silence) return ended({EndKind::timed_out});
  }
}

/// Returns whether the answer is complete.
bool WorkerProcess::take_messages(const OnMessage& on_message) {
  for (size_t end = 0; (end = unread_.find('\n')) != std::string::npos;) {
    const std::string line = unread_.substr(0, end);
    unread_.erase(0, end + 1);
    Fields fields(line);
    const std::string_view topic = fields.raw();
    // A tool that the worker runs under may print lines of its own.
    if (!fields.sound() || topic == kAliveTopic) continue;
    if (topic == kDoneTopic) return true;
    if (topic == kErrorTopic) {
      const auto status = fields.number<Status>();
      throw base::Error(status, fields.text());
    }
    if (topic == kStepTopic || topic == kIdleTopic) {
      is_idle_ = topic == kIdleTopic;
      death_.step = fields.text();
      death_.details = fields.rest();
    } else if (topic == kOpWorkTopic) {
      op_work_.push_back(fields.text());
    } else if (topic == kOpWorkEndTopic) {
      if (!op_work_.empty()) op_work_.pop_back();
    } else if (topic == kGpuFaultTopic) {
      death_.gpu_fault = fields.text();
    } else {
      on_message(topic, fields);
    }
  }
  return false;
}

bool WorkerChannel::answer_next(const std::function<void(Fields)>& answer) {
  const std::optional<std::string> request = parent_.read_line();
  if (!request) return false;
  try {
    answer(Fields(*request));
    send(kDoneTopic);
  } catch (const base::Error& error) {
    send(kErrorTopic, fields_of({std::to_string(error.status()), error.what()}));
  }
  return true;
}

void WorkerChannel::send(std::string_view topic, std::string_view fields) {
  const std::scoped_lock lock(mutex_);
  parent_.write(fields_of({topic}).append(fields) + "\n");
}

void WorkerChannel::announce(std::string_view step, std::string_view details) {
  send(kStepTopic, fields_of({step}).append(details));
}

void WorkerChannel::show_life() { send(kAliveTopic); }

void WorkerChannel::begin_op_work(std::string_view what) { send(kOpWorkTopic, fields_of({what})); }

void WorkerChannel::end_op_work() { send(kOpWorkEndTopic); }

void WorkerChannel::go_idle() { send(kIdleTopic); }

void WorkerChannel::die_of_gpu_fault(std::string_view fault) {
  send(kGpuFaultTopic, fields_of({fault}));
  std::_Exit(EXIT_SUCCESS);  // on Windows, a code of 1 would pass for a kill from outside
}

}  // namespace aicf::core
