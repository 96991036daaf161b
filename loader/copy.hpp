// Private copies of libraries, so that their files may be overwritten at any time.
//
// To copy a library takes many times longer than to open it. So the cache folder keeps the copy of
// each build, and processes share it. One that nobody holds is removed once its original has
// changed. Without a usable cache folder, a copy lies in memory.
#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "loader/held_file.hpp"

namespace aicf::loader {

/// A file as it was at some time.
struct FileVersion {
  std::string path;
  uint64_t mark;  // from change_mark

  auto operator<=>(const FileVersion&) const = default;
};

class Copy;
using SharedCopy = std::shared_ptr<const Copy>;

struct CopyOrder {
  FileVersion original;
  std::string symbol{};                              // which it must export
  std::map<std::string, SharedCopy> dependencies{};  // by the names under which it needs them
  /// The one plugin that may use this copy; none if all may.
  std::optional<FileVersion> owner{};
  std::string cache_folder{};
  bool refuses_open_writer = false;
};

class Copy {
 public:
  /// Finds or makes it. Null if there is no place for it. Throws INVALID_ARGUMENT if the original
  /// is not a whole library, or no longer that version.
  static SharedCopy of(const CopyOrder& order);

  Copy(const CopyOrder& order, os::SharedFile file, bool is_certain);

  [[nodiscard]] const std::string& path() const { return file_->path; }
  [[nodiscard]] const std::string& original() const { return sources_[0].path; }
  /// XXH3 of the original's bytes, as they were copied.
  [[nodiscard]] uint64_t content_hash() const { return content_hash_; }
  /// The copies of its private dependencies, and of theirs in turn.
  [[nodiscard]] const std::vector<SharedCopy>& dependencies() const { return dependencies_; }

  /// Writes it and its dependencies again if someone has removed them. False if that fails.
  [[nodiscard]] bool restore() const;

 private:
  static std::vector<FileVersion> sources_of(const CopyOrder& order);
  static os::SharedFile write(const CopyOrder& order, const std::string& place, std::string bytes);

  os::SharedFile file_;
  std::vector<SharedCopy> dependencies_;
  std::vector<FileVersion> sources_;  // the original, and then all else whose change outdates it
  uint64_t content_hash_;
  bool is_certain_;  // that the original cannot have changed and kept its mark
};

/// The file from which a copy was made; empty if `path` is no copy.
std::string original_of(const std::string& path);

enum class WhichCopies { kOutdated, kAll };
/// Less those that some process holds.
void remove_copies(const std::string& cache_folder, WhichCopies which);

}  // namespace aicf::loader
