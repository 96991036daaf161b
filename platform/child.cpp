#include "platform/child.hpp"

namespace aicf::platform {

std::string ChildEnd::describe() const {
  if (kind == Kind::timed_out) return "did not finish";
  if (kind == Kind::cancelled) return "was cancelled";
  if (kind == Kind::crashed) return "crashed (" + Child::name_of_crash(code) + ")";
  return "ended the process with exit code " + std::to_string(code);
}

std::optional<std::string> ParentLink::read_line() const {
  std::string line;
  for (int byte = 0; (byte = std::fgetc(input_)) != '\n';) {
    if (byte == EOF) return std::nullopt;
    line += static_cast<char>(byte);
  }
  return line;
}

}  // namespace aicf::platform
