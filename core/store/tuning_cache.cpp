#include "core/store/tuning_cache.hpp"

#include <fmt/core.h>

#include <aicf/base/error.hpp>
#include <atomic>

#include "core/model/bucket.hpp"
#include "core/store/tuning_table.hpp"
#include "core/store/verdict_store.hpp"
#include "formats/error.hpp"
#include "formats/output.hpp"
#include "loader/copy.hpp"
#include "platform/file.hpp"
#include "platform/locked_file.hpp"
#include "platform/process.hpp"

namespace aicf::core {
namespace {

constexpr uint64_t kMaxFileBytes = uint64_t{4} << 30;
/// The local file is rewritten when more lines than this, and more than half, no longer count.
constexpr size_t kTolerableWaste = 64;
/// A neighbour is near within two doublings: four times one size, or twice each of four.
constexpr double kNearSquared = 2 * 2;

std::string damage_report(const std::string& path, const TuningTable::Reading& reading) {
  return fmt::format("{}: {} of its {} lines are damaged or of another version", path,
                     reading.damaged_lines, reading.damaged_lines + reading.sound_lines);
}

}  // namespace

struct TuningCache::State {
  std::string folder;
  std::string path;
  Log log;
  Listener listener;
  std::atomic<bool> warned = false;
  std::atomic<bool> needs_rewrite = false;
  std::atomic<bool> has_unsaved = false;  // entries that reading the file again would lose
  std::atomic<bool> has_entries = false;  // spares an untuned program the making of keys

  platform::SlowLock local_file_turn;  // keeps `local` in the order of the file
  mutable platform::Mutex mutex;
  TuningTable local;
  TuningTable shipped;
  std::vector<std::string> shipped_files;

  void warn_once(const std::string& text) {
    if (!warned.exchange(true)) log.warn(text);
  }

  void read_shipped(std::span<const std::string> files) {
    TuningTable table;
    for (const std::string& file : files) {
      try {
        const auto reading = table.add(platform::read_file(file, kMaxFileBytes));
        if (reading.damaged_lines != 0)
          log.warn(damage_report(file, reading) + ", and are ignored");
      } catch (const base::Error& error) {
        log.warn(std::string("a shipped tuning cache is ignored: ") + error.what());
      }
    }
    replace(shipped, std::move(table));
    const std::scoped_lock lock(mutex);
    shipped_files.assign(files.begin(), files.end());
  }

  [[nodiscard]] VerdictStore verdicts() const {
    std::unique_lock lock(mutex);
    const std::vector<std::string> files = shipped_files;
    lock.unlock();
    return {folder, files, log};
  }

  void read_local() {
    if (path.empty()) return;
    const std::scoped_lock turn(local_file_turn);
    try {
      TuningTable table;
      const auto reading =
          table.add(platform::LockedFile(path, platform::LockedFile::Mode::kRead).read());
      if (reading.damaged_lines != 0) {
        warn_once(damage_report(path, reading) + "; the next `aicf tune` removes them");
        needs_rewrite = true;
      }
      replace(local, std::move(table));
    } catch (const base::Error& error) {
      warn_once(std::string("the tuning cache is ignored: ") + error.what());
    }
  }

  void replace(TuningTable& old, TuningTable table) {
    if (table.size() != 0) has_entries = true;
    const std::scoped_lock lock(mutex);
    std::swap(old, table);
  }

  /// Throws if the file cannot be written, by which time the lines serve this process.
  void add_local(const std::string& lines) {
    const std::scoped_lock turn(local_file_turn);
    {
      const std::scoped_lock lock(mutex);
      local.add(lines);
      has_entries = true;
      if (local.waste() > std::max(local.size(), kTolerableWaste)) needs_rewrite = true;
    }
    if (path.empty()) throw base::Error(AICF_ERROR, "there is no cache folder; set AICF_CACHE_DIR");
    platform::LockedFile file(path, platform::LockedFile::Mode::kWrite);
    append_lines(file, kTuningTag, lines);
    // The lines are safe by now, so a rewrite that fails loses nothing.
    if (needs_rewrite.exchange(false)) base::guarded(nullptr, 0, [&] { rewrite(file); });
  }

  void rewrite(platform::LockedFile& file) {
    TuningTable table;
    table.add(file.read());
    file.replace(table.text());
    const std::scoped_lock lock(mutex);
    local.forget_waste();
  }

  void announce(const std::string& class_key) const {
    if (listener) listener(class_key);
  }

  [[nodiscard]] std::string text_of(TuningSource source) const {
    const std::scoped_lock lock(mutex);
    return (source == TuningSource::kLocal ? local : shipped).text();
  }
};

TuningCache::TuningCache(const std::string& folder, std::span<const std::string> shipped_files,
                         Log log, Listener listener)
    : state_(std::make_unique<State>()) {
  if (!folder.empty()) state_->path = platform::absolute_path("tuning-1.tsv", folder);
  state_->folder = folder;
  state_->log = std::move(log);
  state_->listener = std::move(listener);
  reread(shipped_files);
}

TuningCache::~TuningCache() = default;

const std::string& TuningCache::path() const { return state_->path; }

std::optional<TuningEntry> TuningCache::find(const Problem& problem, TuningSource source) const {
  if (!state_->has_entries) return std::nullopt;
  const std::string key = problem.key();
  const std::scoped_lock lock(state_->mutex);
  const TuningTable& table = source == TuningSource::kLocal ? state_->local : state_->shipped;
  return parse_line(table.find(problem.device().model(), key));
}

std::optional<TuningEntry> TuningCache::find(const Problem& problem) const {
  std::optional<TuningEntry> local = find(problem, TuningSource::kLocal);
  return local ? local : find(problem, TuningSource::kShipped);
}

std::vector<TuningEntry> TuningCache::find_at_any_address(const Problem& problem,
                                                          TuningSource source) const {
  if (!state_->has_entries) return {};
  const std::string key = problem.key();
  const std::scoped_lock lock(state_->mutex);
  const TuningTable& table = source == TuningSource::kLocal ? state_->local : state_->shipped;
  std::vector<TuningEntry> entries;
  for (const std::string_view line : table.find_at_any_address(problem.device().model(), key)) {
    if (auto entry = parse_line(line)) entries.push_back(std::move(*entry));
  }
  return entries;
}

std::optional<TuningEntry> TuningCache::nearest(const Problem& problem, bool with_local) const {
  if (!state_->has_entries) return std::nullopt;
  const auto nearest_in = [&](const std::string& class_key) {
    const std::string& device = problem.device().model();
    const std::scoped_lock lock(state_->mutex);
    TuningTable::Neighbour best = state_->shipped.nearest(device, class_key, problem.sizes());
    if (with_local) {
      const auto local = state_->local.nearest(device, class_key, problem.sizes());
      if (local.distance <= best.distance) best = local;
    }
    return best.distance <= kNearSquared ? parse_line(best.line) : std::nullopt;
  };
  const std::string own = problem.class_key();
  std::optional<TuningEntry> entry = nearest_in(own);
  if (entry) return entry;
  const std::string stand_in = problem.stand_in_class_key();
  return stand_in.empty() || stand_in == own ? std::nullopt : nearest_in(stand_in);
}

std::vector<TuningEntry> TuningCache::bucket_mates(const Problem& problem) const {
  const Bucket own(problem.op(), problem.sizes());
  size_t in_family = 0;
  const auto is_mate = [&](std::span<const int64_t> sizes) {
    const Bucket other(problem.op(), sizes);
    in_family += other.family == own.family ? 1 : 0;
    return other == own && !std::ranges::equal(sizes, problem.sizes());
  };
  const std::string class_key = problem.class_key();
  std::vector<TuningEntry> mates;
  const std::scoped_lock lock(state_->mutex);
  for (const TuningTable* table : {&state_->local, &state_->shipped}) {
    for (const std::string_view line :
         table->select(problem.device().model(), class_key, is_mate)) {
      if (auto entry = parse_line(line)) mates.push_back(std::move(*entry));
    }
  }
  if (in_family < kProblemsBeforeBuckets) mates.clear();
  return mates;
}

std::vector<TuningEntry> TuningCache::entries(TuningSource source) const {
  std::vector<TuningEntry> entries;
  for_each_line(state_->text_of(source), [&](std::string_view line) {
    if (auto entry = parse_line(line)) entries.push_back(std::move(*entry));
  });
  return entries;
}

bool TuningCache::store(const TuningEntry& entry) {
  bool saved = true;
  try {
    state_->add_local(to_line(entry) + "\n");
  } catch (const base::Error& error) {
    state_->warn_once(std::string("tuning results cannot be saved: ") + error.what());
    state_->has_unsaved = true;
    saved = false;
  }
  state_->announce(entry.class_key);
  return saved;
}

void TuningCache::reread(std::span<const std::string> shipped_files) {
  state_->read_shipped(shipped_files);
  if (!state_->has_unsaved) state_->read_local();
}

size_t TuningCache::export_to(const std::string& file) {
  const formats::Output output(file, formats::OutputKind::kTuning, {&path(), 1});
  TuningTable merged;
  merged.add(state_->text_of(TuningSource::kShipped));
  merged.add(state_->text_of(TuningSource::kLocal));
  output.write(merged.text() + state_->verdicts().export_text());
  return merged.size();
}

size_t TuningCache::import_from(const std::string& file) {
  TuningTable imported;
  const std::string text = platform::read_file(file, kMaxFileBytes);
  const auto reading = imported.add(text);
  if (reading.damaged_lines != 0) {
    if (reading.sound_lines == 0) formats::reject("{}: it is no tuning file of version 1", file);
    state_->log.warn(damage_report(file, reading) + ", and are left out");
  }
  try {
    state_->add_local(imported.text());
  } catch (const base::Error&) {
    state_->has_unsaved = true;
    state_->announce("");
    throw;
  }
  state_->announce("");
  state_->verdicts().import_text(text);
  return imported.size();
}

size_t TuningCache::clear() {
  size_t count = 0;
  {
    const std::scoped_lock turn(state_->local_file_turn);
    if (!path().empty() &&
        platform::LockedFile(path(), platform::LockedFile::Mode::kRead).exists()) {
      platform::LockedFile(path(), platform::LockedFile::Mode::kWrite).truncate(0);
    }
    count = state_->local.size();
    state_->replace(state_->local, {});
  }
  state_->announce("");
  state_->verdicts().clear();
  if (!path().empty()) loader::remove_copies(state_->folder, loader::WhichCopies::kAll);
  return count;
}

}  // namespace aicf::core
