// Text for people: aligned tables on standard output, and progress on standard error.
#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace aicf::cli {

/// Prints a line on standard output. Control characters, which a plugin or a file name may hold,
/// are shown as '?' so that they cannot steer the terminal.
void print_line(std::string_view line = {});

/// Prints "aicf: " and the message on standard error.
void warn(std::string_view message);

/// "1 case", "2 cases".
std::string counted(size_t count, std::string_view noun);

class Table {
 public:
  /// `alignment` has one character a column: 'l' or 'r'.
  explicit Table(std::string alignment, std::string indent = {})
      : alignment_(std::move(alignment)), indent_(std::move(indent)) {}

  /// A row may be short. Its last cell, if aligned left, does not widen the column.
  void add(std::vector<std::string> row) { rows_.push_back(std::move(row)); }
  void print() const;

 private:
  std::string alignment_;
  std::string indent_;
  std::vector<std::vector<std::string>> rows_;
};

/// One line on standard error that says how far the work has come, if that is a terminal.
class Progress {
 public:
  explicit Progress(size_t total);
  Progress(const Progress&) = delete;
  Progress& operator=(const Progress&) = delete;
  ~Progress() { clear(); }

  void show(size_t done, std::string_view doing) const;
  /// Call before printing anything else.
  void clear() const;

 private:
  size_t total_;
  bool on_terminal_;
};

}  // namespace aicf::cli
