// A plugin's file, found fit to open. None of its code has run.
#pragma once

#include <cstdint>
#include <memory>
#include <string>

#include "loader/file_state.hpp"

namespace aicf::loader {

class Copy;

constexpr const char* kEntryPoint = "aicf_plugin_entry";

/// Both ways to make one throw INVALID_ARGUMENT with a reason that follows "skipped FILE: ".
class LibraryFile {
 public:
  /// The file where it lies. The system maps it, so writing to it would change the running code.
  static LibraryFile in_place(const std::string& path);

  /// A private copy, whose $ORIGIN is still the file's own folder. A bundled library is left in
  /// place unless `live`, and so is any for whose copy there is no room. If `live`, a file that is
  /// open for writing is refused.
  static LibraryFile for_serving(const std::string& path, const std::string& cache_folder,
                                 bool live);

  /// The canonical path of the original.
  [[nodiscard]] const std::string& path() const { return path_; }
  /// Of the original, from before it was first read.
  [[nodiscard]] FileStamp stamp() const { return stamp_; }
  [[nodiscard]] const std::string& file_to_open() const;
  /// The same for a child process, however much later.
  [[nodiscard]] const std::string& file_for_child() const;
  [[nodiscard]] bool is_copy() const { return copy_ != nullptr; }
  /// Whether a bundled library is opened in its place. It is never copied.
  [[nodiscard]] bool is_source() const { return !reader_.empty(); }
  /// Null if it is none.
  [[nodiscard]] const Copy* copy() const { return copy_.get(); }
  /// Whether it came with aicf.
  [[nodiscard]] bool is_bundled() const { return is_bundled_; }
  /// Whether it needs no library but the runtimes, and calls nothing that a HostState undoes.
  [[nodiscard]] bool is_self_contained() const { return is_self_contained_; }
  /// Of the original's bytes, as they were when the copy was made.
  [[nodiscard]] uint64_t content_hash() const;

 private:
  explicit LibraryFile(const std::string& path);

  std::string path_;
  FileStamp stamp_;
  bool is_bundled_;
  std::string reader_;
  bool is_self_contained_ = false;
  std::shared_ptr<const Copy> copy_;
};

}  // namespace aicf::loader
