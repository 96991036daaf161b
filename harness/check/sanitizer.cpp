#include "harness/check/sanitizer.hpp"

#include <aicf/base/error.hpp>
#include <aicf/base/path.hpp>
#include <algorithm>
#include <random>

#include "formats/text.hpp"
#include "platform/environment.hpp"
#include "platform/file.hpp"

namespace aicf::harness {
namespace {

namespace fs = std::filesystem;

constexpr uint64_t kLargestLog = uint64_t{64} << 20;
constexpr size_t kMostLinesOfDetail = 4;

std::string find_sanitizer() {
  const std::string toolkit = platform::environment_variable("CUDA_HOME");
  const std::string folders = platform::environment_variable("PATH") +
                              platform::kPathListSeparator +
                              (toolkit.empty() ? "/usr/local/cuda" : toolkit) + "/bin";
  for (const std::string_view folder : base::split(folders, platform::kPathListSeparator)) {
    const fs::path file =
        base::to_path(folder) / std::string("compute-sanitizer").append(platform::kProgramSuffix);
    std::error_code ignored;
    if (file.is_absolute() && fs::is_regular_file(file, ignored)) return base::to_utf8(file);
  }
  throw base::Error(AICF_ERROR,
                    "it is part of the CUDA toolkit, and is neither on the PATH nor in "
                    "CUDA_HOME");
}

fs::path new_log_folder() try {
  while (true) {
    fs::path folder =
        fs::temp_directory_path() / ("aicf-sanitizer-" + std::to_string(std::random_device()()));
    if (fs::create_directory(folder)) return folder;
  }
} catch (const fs::filesystem_error& error) {
  throw base::Error(AICF_ERROR, error.what());
}

}  // namespace

Sanitizer::Sanitizer(std::string_view tool)
    : tool_(tool), program_(find_sanitizer()), folder_(new_log_folder()) {}

Sanitizer::~Sanitizer() {
  std::error_code ignored;
  fs::remove_all(folder_, ignored);
}

std::vector<std::string> Sanitizer::command() const {
  std::vector<std::string> words{program_,
                                 "--tool",
                                 tool_,
                                 "--log-file",
                                 base::to_utf8(folder_ / "log"),
                                 "--print-limit",
                                 "4",
                                 "--show-backtrace",
                                 "no"};
  // Libraries probe the driver, so a failed call is no error.
  if (tool_ == "memcheck")
    words.insert(words.end(), {"--padding", "256", "--report-api-errors", "no"});
  return words;
}

std::optional<Finding> Sanitizer::finding() const {
  return read_sanitizer_log(tool_,
                            platform::read_file(base::to_utf8(folder_ / "log"), kLargestLog));
}

std::optional<Finding> read_sanitizer_log(std::string_view tool, std::string_view log) {
  std::vector<std::string> lines;
  for (std::string_view line : base::split(log, '\n')) {
    line.remove_prefix(std::min(line.size(), line.find_first_not_of('=')));
    lines.emplace_back(base::trim(line));
  }
  const auto first_with = [&](std::initializer_list<std::string_view> starts) {
    return std::ranges::find_if(lines, [&](const std::string& line) {
      return std::ranges::any_of(starts, [&](auto start) { return line.starts_with(start); });
    });
  };
  // A warning of racecheck is about threads of one warp, which a kernel may keep in step itself.
  auto line = first_with({"Invalid ", "Error: Race reported", "Out-of-range ", "Misaligned "});
  if (line != lines.end()) {
    Finding finding{tool == "memcheck" ? Rule::bounds : Rule::race,
                    std::string(tool) + " reports: " + *line};
    for (++line; line != lines.end() && finding.notes.size() < kMostLinesOfDetail; ++line) {
      if (line->empty()) break;
      finding.notes.push_back(*line);
    }
    return finding;
  }
  line = first_with({"Error", "Internal Sanitizer Error"});
  if (line != lines.end()) throw base::Error(AICF_ERROR, *line);
  if (first_with({"ERROR SUMMARY: 0 ", "RACECHECK SUMMARY"}) != lines.end()) return std::nullopt;
  lines.resize(std::min(lines.size(), kMostLinesOfDetail));
  throw base::Error(AICF_ERROR, "it did not end cleanly: " + base::join(lines, " "));
}

}  // namespace aicf::harness
