// Running another program, and talking to it.
#pragma once

#include <cstdint>
#include <cstdio>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace aicf::platform {

/// All text is UTF-8.
struct ChildCommand {
  std::vector<std::string> arguments{};    ///< the program's path comes first; no shell is involved
  std::vector<std::string> environment{};  ///< NAME=VALUE, on top of this process's own
  /// Drops the child's standard error, which otherwise is this process's own.
  bool quiet = false;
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

/// A running program, with its standard input and output. It does not outlive this object, and of
/// this process's open files it inherits only standard error.
class Child {
 public:
  /// Any thread may start one. Throws ERROR if the program cannot be started.
  explicit Child(const ChildCommand& command);
  Child(const Child&) = delete;
  Child& operator=(const Child&) = delete;
  ~Child();

  /// Waits a moment for output, and appends it. False if none came.
  bool read_into(std::string& text);
  /// If it has ended, the text is lost.
  void write(std::string_view text);
  /// Nothing while it runs.
  std::optional<ChildEnd> end();

  /// The platform's words for the `code` of a crash.
  static std::string name_of_crash(int code);

 private:
  struct State;
  std::unique_ptr<State> state_;
};

/// The child's end of a Child. From then on the process's standard input is empty, whatever it
/// prints goes to standard error, a crash leaves no core file and opens no dialog, and it dies with
/// its parent.
class ParentLink {
 public:
  ParentLink();
  /// Without its line break. Nothing once the parent has let go.
  [[nodiscard]] std::optional<std::string> read_line() const;
  void write(std::string_view text) const;

 private:
  std::FILE* input_;
  intptr_t output_;
};

}  // namespace aicf::platform
