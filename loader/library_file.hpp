// A plugin's file, found fit to open. None of its code has run.
#pragma once

#include <cstdint>
#include <memory>
#include <string>

namespace aicf::loader {

constexpr const char* kEntryPoint = "aicf_plugin_entry";

/// Both ways to make one throw INVALID_ARGUMENT with a reason that follows "skipped FILE: ".
class LibraryFile {
 public:
  /// The file where it lies. The system maps it, so writing to it would change the running code.
  static LibraryFile in_place(const std::string& path);

  /// A copy that nobody else knows of, and whose $ORIGIN is still the file's own folder. It lies in
  /// the temporary folder, or in `spare_folder` if code cannot run from there. A file that is being
  /// written is refused.
  static LibraryFile copied(const std::string& path, const std::string& spare_folder);

  /// The canonical path of the original.
  [[nodiscard]] const std::string& path() const { return path_; }
  [[nodiscard]] const std::string& file_to_open() const { return copy_ ? copy_->path : path_; }
  [[nodiscard]] bool is_copy() const { return copy_ != nullptr; }
  /// Whether it came with aicf.
  [[nodiscard]] bool is_bundled() const { return is_bundled_; }
  /// Of the original's bytes, as they were when the copy was made.
  [[nodiscard]] uint64_t content_hash() const;

  /// Removes the copy of a library that is now open, so that no way of ending leaves it behind.
  /// Where the system does not allow that, it goes with the last LibraryFile that names it.
  void remove_copy() const;

 private:
  struct Copy {
    std::string folder;
    std::string path;
    uint64_t content_hash = 0;

    void remove() const;
    ~Copy() { remove(); }
  };

  std::string path_;
  bool is_bundled_ = false;
  std::shared_ptr<const Copy> copy_;
};

}  // namespace aicf::loader
