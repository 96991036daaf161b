#include "core/store/journal.hpp"

#include <aicf/base/error.hpp>
#include <aicf/base/path.hpp>
#include <fstream>
#include <unordered_set>

#include "core/store/line_format.hpp"
#include "loader/file_state.hpp"
#include "platform/file.hpp"
#include "platform/locked_file.hpp"

namespace aicf::core {
namespace {

/// The field after the checksum.
std::string_view first_field(std::string_view line) {
  Fields fields(line.substr(std::min(line.find('\t'), line.size())));
  fields.raw();
  return fields.raw();
}

/// Those lines alone, since a shipped file may be large.
std::string tagged_lines_in(const std::string& file, std::string_view tag) {
  std::error_code error;
  if (!is_regular_file(base::to_path(file), error)) return {};
  std::ifstream in(base::to_path(file), std::ios::binary);
  std::string text;
  for (std::string line; std::getline(in, line);) {
    if (line.starts_with(tag)) text.append(line).append("\n");
  }
  return text;
}

/// The sound lines with that tag, and of equal ones the last.
std::string sound_lines(std::string_view text, std::string_view tag) {
  std::vector<std::string_view> lines;
  for_each_line(text, [&](std::string_view line) {
    if (unseal_line(tag, line)) lines.push_back(line);
  });
  std::unordered_set<std::string_view> seen;
  std::ranges::reverse(lines);
  std::erase_if(lines, [&](std::string_view line) { return !seen.insert(line).second; });
  std::ranges::reverse(lines);
  std::string sound;
  for (const std::string_view line : lines) sound.append(line).append("\n");
  return sound;
}

/// It may begin inside a line, whose checksum then fails.
std::string_view tail_of(std::string_view text, size_t bytes) {
  return text.substr(text.size() - std::min(bytes, text.size()));
}

}  // namespace

void Journal::Index::add(std::string text) {
  for_each_line(texts.emplace_back(std::move(text)),
                [&](std::string_view line) { lines_by_hash[first_field(line)].push_back(line); });
}

Journal::Journal(const Kind& kind, const std::string& folder)
    : kind_(kind), path_(folder.empty() ? "" : platform::absolute_path(kind.file_name, folder)) {}

void Journal::ship(std::vector<std::string> shipped_files) {
  const std::scoped_lock lock(file_turn_);
  const std::scoped_lock data_lock(mutex_);
  shipped_files_ = std::move(shipped_files);
  has_read_ = false;
}

void Journal::read_if_needed() {
  if (has_read_) return;
  const std::scoped_lock turn(file_turn_);
  if (has_read_) return;
  std::string shipped;
  for (const std::string& file : shipped_files_) shipped += tagged_lines_in(file, kind_.tag);
  {
    const std::scoped_lock lock(mutex_);
    shipped_ = std::move(shipped);
  }
  read();
  has_read_ = true;
}

void Journal::refresh() {
  read_if_needed();
  if (path_.empty() || loader::change_mark(path_) == mark_) return;
  const std::scoped_lock turn(file_turn_);
  read();
}

void Journal::read() {
  Index index;
  index.add(shipped_);
  const uint64_t mark = path_.empty() ? 0 : loader::change_mark(path_);
  if (mark != 0) {
    base::guarded(nullptr, 0, [&] {
      index.add(platform::LockedFile(path_, platform::LockedFile::Mode::kRead).read());
    });
  }
  index.add(unsaved_);
  const std::scoped_lock lock(mutex_);
  std::swap(index_, index);
  ++version_;
  mark_ = mark;
}

uint64_t Journal::version() {
  read_if_needed();
  return version_;
}

std::vector<std::string> Journal::lines_under(uint64_t hash) {
  read_if_needed();
  const std::string key = hash_text(hash);
  const std::scoped_lock lock(mutex_);
  const auto found = index_.lines_by_hash.find(key);
  if (found == index_.lines_by_hash.end()) return {};
  return {found->second.begin(), found->second.end()};
}

std::vector<std::string> Journal::lines_where(bool (*matches)(std::string_view line)) {
  read_if_needed();
  std::vector<std::string> lines;
  const std::scoped_lock lock(mutex_);
  for (const std::string& text : index_.texts) {
    for_each_line(text, [&](std::string_view line) {
      if (matches(line)) lines.emplace_back(line);
    });
  }
  return lines;
}

void Journal::add(const std::string& lines) {
  read_if_needed();
  const std::scoped_lock turn(file_turn_);
  {
    const std::scoped_lock lock(mutex_);
    index_.add(lines);
    ++version_;
  }
  try {
    save(lines);
  } catch (const base::Error&) {
    const std::scoped_lock lock(mutex_);
    unsaved_ += lines;
    throw;
  }
}

void Journal::save(const std::string& lines) const {
  if (path_.empty()) throw base::Error(AICF_ERROR, "there is no cache folder; set AICF_CACHE_DIR");
  platform::LockedFile file(path_, platform::LockedFile::Mode::kWrite);
  append_lines(file, kind_.tag, lines);
  if (file.size() <= kind_.max_bytes) return;

  const std::string text = file.read();
  std::string precious;
  for_each_line(text, [&](std::string_view line) {
    if (kind_.is_precious != nullptr && kind_.is_precious(line)) precious.append(line).append("\n");
  });
  std::string kept(tail_of(precious, kind_.max_bytes / 4));
  kept += tail_of(text, std::max<size_t>(kind_.max_bytes / 2, lines.size()));
  file.replace(sound_lines(kept, kind_.tag));
}

std::string Journal::export_text() {
  refresh();
  std::string all;
  {
    const std::scoped_lock lock(mutex_);
    for (const std::string& text : index_.texts) all.append(text).append("\n");
  }
  return sound_lines(all, kind_.tag);
}

void Journal::import_text(std::string_view text) {
  if (const std::string lines = sound_lines(text, kind_.tag); !lines.empty()) add(lines);
}

void Journal::clear() {
  if (!path_.empty() && platform::LockedFile(path_, platform::LockedFile::Mode::kRead).exists()) {
    platform::LockedFile(path_, platform::LockedFile::Mode::kWrite).truncate(0);
  }
}

}  // namespace aicf::core
