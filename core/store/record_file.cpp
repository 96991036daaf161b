#include "core/store/record_file.hpp"

#include <aicf/base/error.hpp>
#include <algorithm>

#include "formats/error.hpp"

namespace aicf::core {
namespace {

constexpr std::string_view kHeader = "# Recorded by aicf, which adds to this file.\n";
/// The name of a note. Notes add nothing to a count, so it does no harm if one is written twice.
constexpr std::string_view kUncounted = "uncounted";
/// How much of the file's end is searched before a note is added.
constexpr uint64_t kSearchedBytes = 16 << 10;

/// Writing the file again would lose its comments and layout, so it must hold none of a person's.
/// Processes that start together may each have written the header.
void require_own_record(std::string_view start, std::string_view text, const std::string& path) {
  if (!start.empty() && !start.starts_with(kHeader)) {
    formats::reject("{} was not written by recording, so it is left as it is", path);
  }
  for (size_t at = 0; (at = text.find('#', at)) != std::string_view::npos; ++at) {
    if (text.substr(at).starts_with(kHeader)) continue;
    formats::reject("{} has been given comments, so it is left as it is", path);
  }
}

bool holds_problem(std::string_view text, const formats::ProblemSpec& problem) {
  const std::string table = formats::format_case({problem});
  const std::string_view lines = std::string_view(table).substr(table.find("\nop = "));
  for (size_t at = 0; (at = text.find(lines, at)) != std::string_view::npos; ++at) {
    if (!text.substr(at + lines.size()).starts_with("attrs")) return true;
  }
  return false;
}

bool is_note(const formats::WorkloadCase& entry) { return entry.name == kUncounted; }

}  // namespace

void note_in_record(const std::string& path, const formats::ProblemSpec& problem) {
  // The second look finds the note, unless another process has just put a new file in its place.
  for (int look = 0; look < 2; ++look) {
    platform::LockedFile file(path, platform::LockedFile::Mode::kAppend);
    if (!file.exists()) return;  // the problem is written with its count, a little later
    const uint64_t size = file.size();
    const std::string end = file.read(size - std::min(size, kSearchedBytes));
    require_own_record(file.read(0, kHeader.size()), end, path);
    if (size > formats::kMaxWorkloadBytes / 2 || holds_problem(end, problem)) return;
    file.append(std::string(size == 0 ? kHeader : "") +
                formats::format_case({problem, std::string(kUncounted)}));
  }
}

bool add_to_record(platform::LockedFile& file, const std::string& path,
                   std::span<const formats::WorkloadCase> calls, size_t most_problems) {
  const std::string text = file.read();
  require_own_record(text, text, path);
  std::vector<formats::WorkloadCase> cases;
  std::vector<formats::WorkloadCase> notes;
  for (formats::WorkloadCase& entry : formats::parse_workload(text, path)) {
    if (is_note(entry)) entry.count = 0;
    (is_note(entry) ? notes : cases).push_back(std::move(entry));
  }
  const size_t room = std::max(cases.size(), most_problems);
  formats::merge_workload(cases, calls);
  formats::merge_workload(cases, notes);
  for (formats::WorkloadCase& entry : cases) entry.count = std::max<int64_t>(entry.count, 1);
  const bool all_fit = cases.size() <= room;
  if (!all_fit) cases.resize(room);
  file.replace(std::string(kHeader) + formats::format_workload(cases));

  // What was noted meanwhile lies at the end of the old file. The calls are in the new one, so
  // nothing may fail from here on.
  base::guarded(nullptr, 0, [&] {
    for (const auto& late : formats::parse_workload(file.read(text.size()), path)) {
      if (is_note(late)) note_in_record(path, late.problem);
    }
  });
  return all_fit;
}

}  // namespace aicf::core
