// One run of NVIDIA's compute-sanitizer: how to start a child under it, and what it found.
#pragma once

#include <array>
#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include "harness/check/report.hpp"

namespace aicf::harness {

inline constexpr std::array<std::string_view, 2> kSanitizerTools{"memcheck", "racecheck"};

class Sanitizer {
 public:
  /// Throws base::Error if the program is neither on the PATH nor in the CUDA toolkit's folder.
  explicit Sanitizer(std::string_view tool);
  Sanitizer(const Sanitizer&) = delete;
  Sanitizer& operator=(const Sanitizer&) = delete;
  ~Sanitizer();

  /// To be followed by the child's own command.
  [[nodiscard]] std::vector<std::string> command() const;
  /// After the run. Throws base::Error if the tool could not do its work.
  [[nodiscard]] std::optional<Finding> finding() const;

 private:
  std::string tool_;
  std::string program_;
  std::filesystem::path folder_;
};

/// The first fault in what a tool wrote. Throws as Sanitizer::finding does.
std::optional<Finding> read_sanitizer_log(std::string_view tool, std::string_view log);

}  // namespace aicf::harness
