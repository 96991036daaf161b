// What the checker needs of the operating system: child processes, and facts about this one.
#pragma once

#include <chrono>
#include <functional>
#include <string>
#include <string_view>
#include <vector>

namespace aicf::harness {

struct ChildCommand {
  std::vector<std::string> arguments;    ///< the program's path comes first
  std::vector<std::string> environment;  ///< NAME=VALUE, on top of this process's own
  /// The child is killed once it has written nothing for this long.
  std::chrono::duration<double> patience;
};

struct ChildEnd {
  enum class Kind { exited, crashed, timed_out } kind;
  int code = 0;  ///< the exit code or the signal

  [[nodiscard]] bool clean() const { return kind == Kind::exited && code == 0; }
  /// Such as "crashed (Segmentation fault)".
  [[nodiscard]] std::string describe() const;
};

/// Starts a fresh program, hands each line of its standard output to `on_line`, and returns once it
/// has ended. The child shares this process's standard error.
ChildEnd run_child(const ChildCommand& command,
                   const std::function<void(std::string_view)>& on_line);

/// The child's end of `run_child`. Whatever else the process prints goes to standard error from
/// then on, a crash leaves no core file, and the process dies with its parent.
class LineToParent {
 public:
  LineToParent();
  void write(std::string line) const;

 private:
  int descriptor_;
};

/// Has the allocator reuse large blocks, since faulting in fresh pages costs more than filling
/// them.
void keep_freed_memory();

/// Whether a library is mapped into this process.
bool is_loaded(const std::string& library);

/// How many libraries this process has ever loaded, those that have left again included.
uint64_t libraries_ever_loaded();

/// The threads of this process; 0 where that cannot be known.
int running_threads();
/// Whether there are no more than `count`, after a moment for those that are ending.
bool threads_return_to(int count);

}  // namespace aicf::harness
