#include "cli/terminal.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cstdio>

#include "formats/names.hpp"

#ifdef _WIN32
#include <io.h>
#else
#include <unistd.h>
#endif

namespace aicf::cli {
namespace {

constexpr size_t kProgressWidth = 79;

void write(std::FILE* stream, std::string_view line) {
  std::fputs(formats::printable(line).c_str(), stream);
}

bool standard_error_is_terminal() {
#ifdef _WIN32
  return _isatty(_fileno(stderr)) != 0;
#else
  return isatty(STDERR_FILENO) != 0;
#endif
}

}  // namespace

void print_line(std::string_view line) { write(stdout, fmt::format("{}\n", line)); }

void warn(std::string_view message) {
  std::fflush(stdout);
  write(stderr, fmt::format("aicf: {}\n", message));
}

std::string counted(size_t count, std::string_view noun) {
  return fmt::format("{} {}{}", count, noun, count == 1 ? "" : "s");
}

void Table::print() const {
  std::vector<size_t> widths(alignment_.size());
  for (const auto& row : rows_) {
    for (size_t column = 0; column < row.size(); ++column) {
      if (column + 1 == row.size() && alignment_.at(column) == 'l') continue;
      widths.at(column) = std::max(widths.at(column), row[column].size());
    }
  }
  for (const auto& row : rows_) {
    std::string line = indent_;
    for (size_t column = 0; column < row.size(); ++column) {
      const std::string& cell = row[column];
      const std::string padding(widths[column] - std::min(widths[column], cell.size()), ' ');
      line += alignment_[column] == 'r' ? padding + cell : cell + padding;
      line += "  ";
    }
    print_line(line.erase(line.find_last_not_of(' ') + 1));
  }
}

Progress::Progress(size_t total) : total_(total), on_terminal_(standard_error_is_terminal()) {}

void Progress::show(size_t done, std::string_view doing) const {
  if (!on_terminal_) return;
  std::fflush(stdout);
  clear();
  write(stderr, fmt::format("[{}/{}] {}", done + 1, total_, doing).substr(0, kProgressWidth));
}

void Progress::clear() const {
  if (on_terminal_) std::fputs("\r\x1b[K", stderr);
}

}  // namespace aicf::cli
