// Running another program, and hearing what it says.
#pragma once

#include <chrono>
#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace aicf::platform {

/// All text is UTF-8.
struct ChildCommand {
  using Seconds = std::chrono::duration<double>;

  std::vector<std::string> arguments;      ///< the program's path comes first; no shell is involved
  std::vector<std::string> environment{};  ///< NAME=VALUE, on top of this process's own
  /// The child is killed once it has written nothing for this long.
  Seconds patience = Seconds::max();
  /// The child is killed once it has run for this long.
  Seconds time_limit = Seconds::max();
  /// Asked ten times a second or more. The child is killed when it says so.
  std::function<bool()> cancelled{};
  /// Drops the child's standard error, which otherwise is this process's own.
  bool quiet = false;
  /// Its standard input is what Child::write sends, and not empty.
  bool listens = false;
};

struct ChildEnd {
  enum class Kind { exited, crashed, timed_out, cancelled } kind;
  int code = 0;  ///< the exit code, the signal, or the exception on Windows

  [[nodiscard]] bool clean() const { return kind == Kind::exited && code == 0; }
  /// Whether it "crashed" by no fault of its own, as by Ctrl-C, `kill` or a lack of memory.
  [[nodiscard]] bool killed_from_outside() const;
  /// Such as "crashed (Segmentation fault)".
  [[nodiscard]] std::string describe() const;
};

/// Starts a fresh program, hands each line of its standard output to `on_line`, and returns once it
/// has ended. Any thread may call it. Throws ERROR if the program cannot be started.
ChildEnd run_child(const ChildCommand& command,
                   const std::function<void(std::string_view)>& on_line);

/// The child's end of `run_child`. Whatever else the process prints goes to standard error from
/// then on, a crash leaves no core file and opens no dialog, and the process dies with its parent.
class LineToParent {
 public:
  LineToParent();
  void write(std::string line) const;

 private:
  intptr_t pipe_;
};

/// The child's end of Child::write, made after its LineToParent. The process then lives as long as
/// its parent does, and not just as long as the thread that started it.
class LineFromParent {
 public:
  LineFromParent();
  /// Nothing once the parent has let go.
  [[nodiscard]] std::optional<std::string> read() const;
};

/// A running program and the pipe from its standard output. It does not outlive this object, and
/// of this process's open files it inherits only standard error.
class Child {
 public:
  explicit Child(const ChildCommand& command);
  Child(const Child&) = delete;
  Child& operator=(const Child&) = delete;
  ~Child();

  /// Waits a moment for output, and appends it. False if none came.
  bool read_into(std::string& text);
  /// To a child that `listens`. If it has ended, the text is lost.
  void write(std::string_view text);
  /// Nothing while it runs.
  std::optional<ChildEnd> end();

  /// The platform's words for the `code` of a crash.
  static std::string name_of_crash(int code);

 private:
  struct State;
  std::unique_ptr<State> state_;
};

/// Hands the child's lines to `on_line`, within the command's limits, until the child ends or
/// `on_line` returns false. Then the child runs on, and the result is empty.
std::optional<ChildEnd> listen_to(Child& child, const ChildCommand& command,
                                  const std::function<bool(std::string_view)>& on_line);

}  // namespace aicf::platform
