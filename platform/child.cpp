#include "platform/child.hpp"

#include <iostream>

namespace aicf::platform {
namespace {

/// Returns whether to go on.
bool consume_lines(std::string& text, const std::function<bool(std::string_view)>& on_line) {
  size_t begin = 0;
  for (size_t end = 0; (end = text.find('\n', begin)) != std::string::npos; begin = end + 1) {
    std::string_view line = std::string_view(text).substr(begin, end - begin);
    if (line.ends_with('\r')) line.remove_suffix(1);
    if (!on_line(line)) return false;
  }
  text.erase(0, begin);
  return true;
}

}  // namespace

std::string ChildEnd::describe() const {
  if (kind == Kind::timed_out) return "did not finish";
  if (kind == Kind::cancelled) return "was cancelled";
  if (kind == Kind::crashed) return "crashed (" + Child::name_of_crash(code) + ")";
  return "ended the process with exit code " + std::to_string(code);
}

std::optional<std::string> LineFromParent::read() const {
  std::string line;
  return std::getline(std::cin, line) ? std::optional(line) : std::nullopt;
}

ChildEnd run_child(const ChildCommand& command,
                   const std::function<void(std::string_view)>& on_line) {
  Child child(command);
  return *listen_to(child, command, [&](std::string_view line) {
    on_line(line);
    return true;
  });
}

std::optional<ChildEnd> listen_to(Child& child, const ChildCommand& command,
                                  const std::function<bool(std::string_view)>& on_line) {
  using Clock = std::chrono::steady_clock;
  std::string text;
  const Clock::time_point started = Clock::now();
  for (Clock::time_point heard = started;;) {
    // Asked before reading, so that its last words are not lost.
    const std::optional<ChildEnd> end = child.end();
    if (child.read_into(text)) {
      if (!consume_lines(text, on_line)) return std::nullopt;
      heard = Clock::now();
    } else if (end) {
      return end;
    }
    if (command.cancelled && command.cancelled()) return ChildEnd{ChildEnd::Kind::cancelled};
    const Clock::time_point now = Clock::now();
    if (now - heard >= command.patience || now - started >= command.time_limit) {
      return ChildEnd{ChildEnd::Kind::timed_out};
    }
  }
}

}  // namespace aicf::platform
