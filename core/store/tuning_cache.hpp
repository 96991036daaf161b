// The tuning cache: a local file that many processes add to, and shipped files that never change.
#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "core/model/log.hpp"
#include "core/model/problem.hpp"
#include "core/store/tuning_entry.hpp"

namespace aicf::core {

enum class TuningSource { kLocal, kShipped };

/// Every function may be called from several threads at once.
class TuningCache {
 public:
  /// Told the class key of each entry that changes, or "" when any may have.
  using Listener = std::function<void(const std::string& class_key)>;

  /// Reads the files. One that is damaged or unreadable costs one warning, and what is sound in it
  /// still serves. With an empty `folder`, local entries are kept in memory alone.
  TuningCache(const std::string& folder, std::span<const std::string> shipped_files, Log log,
              Listener listener = {});
  ~TuningCache();

  /// The local file, which may not exist; empty if there is no folder.
  [[nodiscard]] const std::string& path() const;

  [[nodiscard]] std::optional<TuningEntry> find(const Problem& problem, TuningSource source) const;
  /// The local entry, or else the shipped one.
  [[nodiscard]] std::optional<TuningEntry> find(const Problem& problem) const;
  /// The problem's own entry, and then those that differ from it only in alignments of 16 bytes and
  /// more, which an allocator gives by chance.
  [[nodiscard]] std::vector<TuningEntry> find_at_any_address(const Problem& problem,
                                                             TuningSource source) const;
  /// Among entries of the problem's class and device that have a winner, the one whose sizes are
  /// nearest by ratio, if they are near. Local entries count only `with_local`. On the CPU, the
  /// aligned class stands in for one that has none.
  [[nodiscard]] std::optional<TuningEntry> nearest(const Problem& problem, bool with_local) const;
  /// The entries that may stand for it in tuning, since only nearby batch sizes set them apart.
  [[nodiscard]] std::vector<TuningEntry> bucket_mates(const Problem& problem) const;
  /// Sorted by device and key.
  [[nodiscard]] std::vector<TuningEntry> entries(TuningSource source) const;

  /// Replaces the local entry of that device and key. Once it has returned true, killing the
  /// process cannot lose the entry. False, with one warning in all, if the file cannot be written:
  /// the entry then serves this process alone.
  bool store(const TuningEntry& entry);

  /// Takes up what other processes have stored, with these as the shipped files from now on. It
  /// does not tell the listener.
  void reread(std::span<const std::string> shipped_files);

  // These three throw if a file cannot be read or written, and return a number of entries.
  // They do the same to the gate's verdicts, which are not counted.

  /// Writes the shipped and local entries, the local one where both have a problem, as one file.
  size_t export_to(const std::string& file);
  /// Stores a file's entries locally. Throws INVALID_ARGUMENT if it is no tuning file.
  size_t import_from(const std::string& file);
  /// Forgets the local entries.
  size_t clear();

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace aicf::core
