// Remembered verdicts: a local file that many processes add to, and those in shipped tuning files.
#pragma once

#include <deque>
#include <span>
#include <string>
#include <unordered_map>
#include <vector>

#include "core/gate/verdict.hpp"
#include "core/log.hpp"

namespace aicf::core {

/// For one thread and one task. It reads the files when first asked, and never again. Whatever is
/// damaged or unreadable counts as not there, and so costs only a new examination.
class VerdictStore {
 public:
  /// With an empty `folder`, nothing outlasts the object.
  VerdictStore(const std::string& folder, std::vector<std::string> shipped_files, Log log);

  /// The verdicts on a library, from the one that counts most: local before shipped, new before
  /// old.
  [[nodiscard]] std::vector<GateVerdict> about(uint64_t content_hash);
  /// Keeps those that last. If the file cannot be written, that costs one warning.
  void remember(std::span<const GateVerdict> verdicts);

  /// A file's content hash. A note of it is kept while the file's place, size and times stay as
  /// they are, since hashing a large library takes longer than loading it.
  [[nodiscard]] uint64_t hash_of(const std::string& file);

  /// All verdicts, as lines to ship.
  [[nodiscard]] std::string export_text();

  // These two throw if the local file cannot be written.

  /// Keeps the verdicts among the lines of a shipped file.
  void import_text(std::string_view text) const;
  void clear() const;

 private:
  void read_once();
  void index(std::string text);
  [[nodiscard]] std::span<const std::string_view> lines_under(uint64_t hash);
  void save(const std::string& lines) const;

  std::string path_;
  std::vector<std::string> shipped_files_;
  Log log_;
  bool has_read_ = false;
  bool has_warned_ = false;
  std::deque<std::string> texts_;  // in rising rank
  std::unordered_map<std::string_view, std::vector<std::string_view>> lines_by_hash_;
};

}  // namespace aicf::core
