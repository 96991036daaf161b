// What the gate remembers: verdicts on builds, and the problems on which each was verified.
#pragma once

#include <map>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "core/model/log.hpp"
#include "core/store/journal.hpp"
#include "core/store/verdict.hpp"

namespace aicf::core {

/// Any thread may use it. If a file cannot be written, that costs one warning.
class VerdictStore {
 public:
  /// With an empty `folder`, nothing outlasts the object.
  VerdictStore(const std::string& folder, const std::vector<std::string>& shipped_files, Log log);

  /// Reads everything anew, with these as the shipped files.
  void reread(const std::vector<std::string>& shipped_files);
  /// Takes up the verdicts of other processes. Returns a digest of the bars, or 0 for none.
  uint64_t refresh();

  /// The verdicts on a library: local before shipped, and new before old.
  [[nodiscard]] std::vector<GateVerdict> about(uint64_t content_hash);
  /// The failures of every build of a variant. It is quick when there are none.
  [[nodiscard]] std::vector<GateVerdict> failures_of(const std::string& variant_id);
  /// Keeps those that last.
  void remember(std::span<const GateVerdict> verdicts);

  [[nodiscard]] std::vector<Verification> verifications_in(uint64_t family);
  void remember(const Verification& verification);

  /// A file's content hash. A note of it is kept while the file's place, size and times stay as
  /// they are, since hashing a large library takes longer than loading it.
  [[nodiscard]] uint64_t hash_of(const std::string& file);

  /// All verdicts and verifications, as lines to ship.
  [[nodiscard]] std::string export_text();

  // These two throw if a local file cannot be written.

  /// Keeps what `export_text` put among the lines of a shipped file.
  void import_text(std::string_view text);
  void clear();

 private:
  void add(Journal& journal, const std::string& lines);
  void index_failures();

  Journal verdicts_;
  Journal verifications_;
  Log log_;
  std::atomic<bool> has_warned_ = false;

  platform::Mutex mutex_;  // guards the rest
  std::atomic<uint64_t> failures_version_ = 0;
  uint64_t failures_digest_ = 0;
  std::map<std::string, std::vector<GateVerdict>> failures_;
};

}  // namespace aicf::core
