// Ways to tell that a file or folder has changed.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace aicf::loader {

/// Tells cheaply whether a file has been written since.
struct FileStamp {
  uint64_t size = 0;
  int64_t modified = 0;

  /// All zeros if there is no such file.
  static FileStamp of(const std::string& path);
  bool operator==(const FileStamp&) const = default;
};

/// As a stamp, but it also moves when the file is replaced by one of the same size and age, or gets
/// other permissions. It is 0 if there is no such file.
uint64_t change_mark(const std::string& path);

/// XXH3.
uint64_t hash_bytes(std::string_view bytes);
uint64_t hash_file(const std::string& path);

/// The paths of what lies directly in a folder, less names that start with a dot, sorted. There are
/// none if it is no folder.
std::vector<std::string> entries_of(const std::string& folder);

/// A hash of what a path holds: a file's bytes, a folder's entries and their bytes, or nothing.
uint64_t hash_contents(const std::string& path);

}  // namespace aicf::loader
