// Sealed lines about hashes: a local file that many processes add to, and those in shipped files.
#pragma once

#include <atomic>
#include <deque>
#include <functional>
#include <string>
#include <unordered_map>
#include <vector>

#include "platform/process.hpp"

namespace aicf::core {

/// Any thread may use it. It reads the files when first asked. Whatever is damaged or unreadable
/// counts as not there.
class Journal {
 public:
  struct Kind {
    const char* file_name;
    std::string_view tag;  // of the lines that are shipped
    uint64_t max_bytes;    // beyond this, the older half of the local file is forgotten
    bool (*is_precious)(std::string_view line) = nullptr;  // such a line outlasts that half
  };

  /// With an empty `folder`, nothing outlasts the object.
  Journal(const Kind& kind, const std::string& folder);

  /// The files are read again when next needed.
  void ship(std::vector<std::string> shipped_files);
  /// Takes up what other processes have done to the local file.
  void refresh();
  /// Moves whenever the lines may have changed.
  [[nodiscard]] uint64_t version();

  /// Those whose first field is the hash: shipped before local, and old before new.
  [[nodiscard]] std::vector<std::string> lines_under(uint64_t hash);
  [[nodiscard]] std::vector<std::string> lines_where(bool (*matches)(std::string_view line));

  /// Throws if the file cannot be written, by which time the lines serve this process.
  void add(const std::string& lines);

  [[nodiscard]] std::string export_text();
  // These two throw if the local file cannot be written.
  void import_text(std::string_view text);
  void clear();

 private:
  struct Index {
    std::deque<std::string> texts;
    std::unordered_map<std::string_view, std::vector<std::string_view>> lines_by_hash;

    void add(std::string text);
  };

  void read_if_needed();
  void read();
  void save(const std::string& lines) const;

  Kind kind_;
  std::string path_;
  std::atomic<bool> has_read_ = false;
  std::atomic<uint64_t> version_ = 0;
  std::atomic<uint64_t> mark_ = 0;  // of the local file as it was read
  platform::SlowLock file_turn_;

  platform::Mutex mutex_;  // guards the rest
  std::vector<std::string> shipped_files_;
  std::string shipped_;
  std::string unsaved_;
  Index index_;
};

}  // namespace aicf::core
