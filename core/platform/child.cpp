#include "core/platform/child.hpp"

namespace aicf::core {
namespace {

void consume_lines(std::string& text, const std::function<void(std::string_view)>& on_line) {
  size_t begin = 0;
  for (size_t end = 0; (end = text.find('\n', begin)) != std::string::npos; begin = end + 1) {
    std::string_view line = std::string_view(text).substr(begin, end - begin);
    if (line.ends_with('\r')) line.remove_suffix(1);
    on_line(line);
  }
  text.erase(0, begin);
}

}  // namespace

std::string ChildEnd::describe() const {
  if (kind == Kind::timed_out) return "did not finish";
  if (kind == Kind::cancelled) return "was cancelled";
  if (kind == Kind::crashed) return "crashed (" + Child::name_of_crash(code) + ")";
  return "ended the process with exit code " + std::to_string(code);
}

ChildEnd run_child(const ChildCommand& command,
                   const std::function<void(std::string_view)>& on_line) {
  using Clock = std::chrono::steady_clock;
  Child child(command);
  std::string text;
  const Clock::time_point started = Clock::now();
  for (Clock::time_point heard = started;;) {
    // Asked before reading, so that its last words are not lost.
    const std::optional<ChildEnd> end = child.end();
    if (child.read_into(text)) {
      consume_lines(text, on_line);
      heard = Clock::now();
    } else if (end) {
      return *end;
    }
    if (command.cancelled && command.cancelled()) return {ChildEnd::Kind::cancelled};
    const Clock::time_point now = Clock::now();
    if (now - heard >= command.patience || now - started >= command.time_limit) {
      return {ChildEnd::Kind::timed_out};
    }
  }
}

}  // namespace aicf::core
