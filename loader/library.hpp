// A plugin's code: an open shared library, or a descriptor that the program linked in.
#pragma once

#include <aicf/abi.h>

#include <cstdint>
#include <memory>
#include <mutex>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "loader/file_state.hpp"
#include "loader/library_file.hpp"

namespace aicf::loader {

class HostState;

/// The library is unloaded when its last owner lets go.
class Library {
 public:
  /// Opens the file and reads its descriptor. Throws INVALID_ARGUMENT with a reason that follows
  /// "skipped FILE: ". A file or copy that is already open gives the same Library,
  /// unless it is a source file.
  static std::shared_ptr<const Library> open(const LibraryFile& file);
  static std::shared_ptr<const Library> open(const std::string& path);
  static std::shared_ptr<const Library> linked_in(const AicfPlugin* descriptor);

  /// Validated, and as long as this host's struct. No string in it is null.
  [[nodiscard]] const AicfPlugin& descriptor() const { return descriptor_; }
  /// The descriptor as the plugin gave it, for the checker.
  [[nodiscard]] const AicfPlugin& original_descriptor() const { return *original_; }

  /// The canonical path of the file; for a linked-in plugin, of the program or library it is in.
  [[nodiscard]] const std::string& path() const { return path_; }
  [[nodiscard]] bool is_linked_in() const { return handle_ == nullptr; }
  /// Whether it came with aicf. Another build in the place of such a library did not.
  [[nodiscard]] bool is_bundled() const;
  [[nodiscard]] bool is_copy() const;
  [[nodiscard]] bool is_source() const;
  /// What a child process should open to get this very build, however much later.
  [[nodiscard]] const std::string& file_for_child() const;
  [[nodiscard]] bool changed_on_disk() const { return FileStamp::of(path_) != stamp_; }

  /// XXH3 of the file. Unless this is a copy, it is read on first use. If the file has changed by
  /// then, it is a value that no content has, so that old code is never credited to a new file.
  [[nodiscard]] uint64_t content_hash() const;

  /// Whether `path` leads to this library's file, and that and its private dependencies still hold
  /// the bytes that were loaded.
  [[nodiscard]] bool is_current_at(const std::string& path) const;

  /// The absolute paths of the libraries that it was linked to on being opened, and of theirs in
  /// turn, sorted. The C and C++ runtimes and the CUDA driver are left out. A linked-in plugin has
  /// none. Links are not followed, so a path still names what a later process would load.
  [[nodiscard]] std::vector<std::string> dependencies() const;
  /// XXH3 of the bytes that were loaded for one of those, if it was copied: its file may have been
  /// overwritten since.
  [[nodiscard]] std::optional<uint64_t> hash_of_dependency(const std::string& path) const;
  [[nodiscard]] std::span<const std::shared_ptr<const Copy>> copied_dependencies() const;

  /// To hold while its `init` or `shutdown` runs.
  [[nodiscard]] HostState save_host_state() const;

 private:
  struct Handle;

  Library(std::shared_ptr<Handle> handle, const AicfPlugin* descriptor, std::string path,
          FileStamp stamp);

  std::shared_ptr<Handle> handle_;
  const AicfPlugin* original_;
  AicfPlugin descriptor_;
  std::string path_;
  FileStamp stamp_;
  std::string source_name_;
  mutable std::once_flag hashed_;
  mutable uint64_t hash_ = 0;
};

}  // namespace aicf::loader
