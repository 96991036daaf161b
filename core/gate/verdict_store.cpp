#include "core/gate/verdict_store.hpp"

#include <aicf/sdk/call.hpp>
#include <chrono>
#include <fstream>
#include <unordered_set>
#include <utility>

#include "core/line_format.hpp"
#include "core/platform/locked_file.hpp"
#include "formats/file.hpp"
#include "formats/path.hpp"
#include "loader/file_state.hpp"

namespace aicf::core {
namespace {

/// Beyond this, the older half of the local file is forgotten.
constexpr uint64_t kMaxLocalBytes = uint64_t{1} << 20;

constexpr std::string_view kNoteTag = "aicf-file-1";
/// A younger file could be written again within the same tick of the file system's clock.
constexpr std::chrono::seconds kSettled(3);

/// The field after the checksum: a verdict's content hash, or a note's mark.
std::string_view first_field(std::string_view line) {
  Fields fields(line.substr(std::min(line.find('\t'), line.size())));
  fields.raw();
  return fields.raw();
}

/// Those lines alone, since a shipped file may be large.
std::string verdicts_in(const std::string& file) {
  std::ifstream in(formats::to_path(file), std::ios::binary);
  std::string text;
  for (std::string line; std::getline(in, line);) {
    if (line.starts_with(kVerdictTag)) text.append(line).append("\n");
  }
  return text;
}

/// The sound and lasting verdicts, and of equal lines the last.
std::vector<std::string_view> verdict_lines(std::string_view text) {
  std::vector<std::string_view> lines;
  for_each_line(text, [&](std::string_view line) {
    const std::optional<GateVerdict> verdict = parse_verdict(line);
    if (verdict && verdict->is_lasting()) lines.push_back(line);
  });
  std::unordered_set<std::string_view> seen;
  std::ranges::reverse(lines);
  std::erase_if(lines, [&](std::string_view line) { return !seen.insert(line).second; });
  std::ranges::reverse(lines);
  return lines;
}

std::string as_text(std::span<const std::string_view> lines) {
  std::string text;
  for (const std::string_view line : lines) text.append(line).append("\n");
  return text;
}

}  // namespace

VerdictStore::VerdictStore(const std::string& folder, std::vector<std::string> shipped_files,
                           Log log)
    : path_(folder.empty() ? "" : formats::absolute_path("verdicts-1.tsv", folder)),
      shipped_files_(std::move(shipped_files)),
      log_(std::move(log)) {}

void VerdictStore::read_once() {
  if (std::exchange(has_read_, true)) return;
  for (const std::string& file : shipped_files_) {
    std::error_code error;
    if (is_regular_file(formats::to_path(file), error)) index(verdicts_in(file));
  }
  if (path_.empty()) return;
  sdk::guarded(nullptr, 0, [&] { index(LockedFile(path_, LockedFile::Mode::kRead).read()); });
}

void VerdictStore::index(std::string text) {
  for_each_line(texts_.emplace_back(std::move(text)),
                [&](std::string_view line) { lines_by_hash_[first_field(line)].push_back(line); });
}

std::span<const std::string_view> VerdictStore::lines_under(uint64_t hash) {
  read_once();
  const auto found = lines_by_hash_.find(hash_text(hash));
  return found != lines_by_hash_.end() ? found->second : std::span<const std::string_view>();
}

uint64_t VerdictStore::hash_of(const std::string& file) {
  const uint64_t mark = loader::change_mark(file);
  for (const std::string_view line : lines_under(mark)) {
    std::optional<Fields> note = unseal_line(kNoteTag, line);
    if (note && note->hash() == mark && note->text() == file) return note->hash();
  }
  const auto long_ago = std::filesystem::file_time_type::clock::now() - kSettled;
  const uint64_t hash = loader::hash_file(file);
  std::error_code error;
  if (last_write_time(formats::to_path(file), error) < long_ago && !error &&
      loader::change_mark(file) == mark) {
    std::string fields;
    append_fields(fields, {hash_text(mark), file, hash_text(hash)});
    const std::string line = seal_line(kNoteTag, fields) + "\n";
    index(line);
    sdk::guarded(nullptr, 0, [&] { save(line); });
  }
  return hash;
}

std::vector<GateVerdict> VerdictStore::about(uint64_t content_hash) {
  std::vector<GateVerdict> verdicts;
  for (const std::string_view line : lines_under(content_hash)) {
    std::optional<GateVerdict> verdict = parse_verdict(line);
    if (verdict && verdict->is_lasting()) verdicts.push_back(std::move(*verdict));
  }
  std::ranges::reverse(verdicts);
  return verdicts;
}

void VerdictStore::remember(std::span<const GateVerdict> verdicts) {
  std::string lines;
  for (const GateVerdict& verdict : verdicts) {
    if (verdict.is_lasting()) lines += to_line(verdict) + "\n";
  }
  if (lines.empty()) return;
  read_once();
  index(lines);
  try {
    save(lines);
  } catch (const sdk::Error& error) {
    if (std::exchange(has_warned_, true)) return;
    log_.warn(std::string("the gate's verdicts cannot be saved: ") + error.what());
  }
}

void VerdictStore::save(const std::string& lines) const {
  if (path_.empty()) throw sdk::Error(AICF_ERROR, "there is no cache folder; set AICF_CACHE_DIR");
  LockedFile file(path_, LockedFile::Mode::kWrite);
  append_lines(file, kVerdictTag, lines);
  if (file.size() <= kMaxLocalBytes) return;
  const std::string newest = file.read(file.size() - std::max(kMaxLocalBytes / 2, lines.size()));
  file.replace(as_text(verdict_lines(newest)));
}

std::string VerdictStore::export_text() {
  read_once();
  std::string all;
  for (const std::string& text : texts_) all.append(text).append("\n");
  return as_text(verdict_lines(all));
}

void VerdictStore::import_text(std::string_view text) const {
  const std::vector<std::string_view> lines = verdict_lines(text);
  if (!lines.empty()) save(as_text(lines));
}

void VerdictStore::clear() const {
  if (!path_.empty() && LockedFile(path_, LockedFile::Mode::kRead).exists()) {
    LockedFile(path_, LockedFile::Mode::kWrite).truncate(0);
  }
}

}  // namespace aicf::core
