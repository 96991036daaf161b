// A file that the user names for a result. Writing it destroys nothing that was not meant to go.
#pragma once

#include <functional>
#include <iosfwd>
#include <optional>
#include <span>
#include <string>
#include <string_view>

namespace aicf::formats {

enum class OutputKind { kArray, kPage, kTestReport, kTuning, kWorkload };

class Output {
 public:
  /// Throws INVALID_ARGUMENT if the file cannot be written, is one of `inputs` under any name, or
  /// holds something of another kind. Make it before the work, so that a slip costs no time.
  Output(std::string path, OutputKind kind, std::span<const std::string> inputs = {});

  /// Whether it is where standard output goes.
  [[nodiscard]] bool is_standard_output() const;

  /// As `write_file`, but a stream that is open, such as /dev/stdout, is added to.
  void write(const std::function<void(std::ostream&)>& write) const;
  void write(std::string_view content) const;

 private:
  std::string path_;
  std::optional<int> descriptor_;
};

/// The open descriptor that a path such as /dev/fd/3 stands for, or else standard output or error
/// if that is redirected to the path's file.
std::optional<int> descriptor_behind(const std::string& path);

/// Whether two paths lead to one regular file, or would once it is made.
bool is_same_file(const std::string& one, const std::string& other);

}  // namespace aicf::formats
