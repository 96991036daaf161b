// A context over mock variants that are linked in, for tests of the core.
#pragma once

#include <doctest/doctest.h>

#include <aicf/aicf.hpp>
#include <aicf/sdk/plugin.hpp>
#include <atomic>
#include <deque>
#include <functional>
#include <initializer_list>
#include <mutex>
#include <string>
#include <vector>

#include "core/api/context.hpp"
#include "support/messages.hpp"
#include "support/scratch.hpp"

namespace aicf::test {

constexpr const char* kRelu = "relu f32:64";

/// A variant that does what a test tells it to, and counts what it is asked.
struct Mock {
  std::string plugin;
  sdk::VariantInfo info;
  AicfPriority priority = AICF_PRIORITY_GENERIC;
  uint64_t workspace = 0;
  std::function<sdk::Support(const sdk::Call&)> on_supported{};
  std::function<void(const sdk::Call&)> on_prepare{};
  std::function<uint64_t(const sdk::Call&)> on_workspace{};
  std::function<void(const sdk::Call&)> on_launch{};
  std::function<void()> on_release{};
  std::atomic<int> asked = 0;
  std::atomic<int> prepared = 0;
  std::atomic<int> released = 0;
  std::atomic<int> launched = 0;
};

/// How a call ended.
struct Outcome {
  Status status = AICF_OK;
  std::string message{};
};
Outcome outcome_of(const std::function<void()>& call);

/// Whether a condition comes to hold. The wait is far longer than it should ever take.
bool eventually(const std::function<bool()>& condition);

/// A forked process that runs `body`.
class Child {
 public:
  explicit Child(const std::function<int()>& body);
  /// Waits for it. -1 if it crashed or hung.
  [[nodiscard]] int exit_code() const;

 private:
  int id_;
};

/// Ends a child as a return from `main` would, with every handler and static destructor.
[[noreturn]] void exit_from_child();

/// A request for a problem, whose tensors lie far apart at addresses that mocks never follow.
class Call {
 public:
  explicit Call(core::Problem made);

  core::Problem problem;
  core::CallFrame frame;
};

/// Only one may live at a time. Its plugins are named "mock" and "other".
class Rig {
 public:
  Rig();
  ~Rig();

  /// A variant of relu on the CPU, unless the test changes its `info`.
  Mock& add(const std::string& id, AicfPriority priority = AICF_PRIORITY_GENERIC);

  /// Ends the context, if there is one, and makes a new one with this manifest.
  core::Context& start(const std::string& manifest = "");
  void stop() { context.reset(); }

  /// A problem is its op and a sample, such as "relu f32:4x8".
  [[nodiscard]] core::Problem problem(const std::string& text) const;
  [[nodiscard]] Call call(const std::string& text) const { return Call(problem(text)); }

  /// The variant that served a one-shot call.
  std::string run(const std::string& text, const char* forced = nullptr) const;
  [[nodiscard]] Outcome try_run(const std::string& text, const char* forced = nullptr) const;
  [[nodiscard]] Outcome try_run(const char* op, const Operands& inputs, const Operands& outputs,
                                const CallOptions& call_options = {}) const;

  [[nodiscard]] core::Rule rule(const std::string& text) const;
  /// "FATE: reason"
  [[nodiscard]] std::string fate(const std::string& text, const std::string& id) const;

  /// The result of a race that the first won. A time of 0 stands for a wrong result.
  using Times = std::initializer_list<std::pair<const char*, double>>;
  [[nodiscard]] core::TuningEntry entry(const std::string& text, Times times) const;
  void tune(const std::string& text, Times times) const;

  /// All that was logged.
  [[nodiscard]] std::vector<std::string> messages() const;

  Scratch scratch;
  core::ContextOptions options;
  const core::Device* device = &core::Device::cpu();
  std::deque<Mock> mocks;
  std::vector<std::pair<std::string, std::shared_ptr<const AicfOpDesc>>> ops;  // by plugin
  std::atomic<int> live_instances = 0;

 private:
  mutable std::mutex mutex_;
  std::vector<std::string> messages_;

 public:
  std::unique_ptr<core::Context> context;
};

}  // namespace aicf::test
