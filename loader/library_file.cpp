#include "loader/library_file.hpp"

#include <aicf/base/path.hpp>
#include <algorithm>

#include "formats/error.hpp"
#include "formats/text.hpp"
#include "loader/host_state.hpp"
#include "loader/locations.hpp"
#include "loader/private_dependencies.hpp"
#include "loader/source_file.hpp"
#include "platform/environment.hpp"

namespace aicf::loader {
namespace {

namespace fs = std::filesystem;
using base::to_path;
using base::to_utf8;
using formats::reject;

std::string existing_file(const std::string& path) {
  std::error_code error;
  const fs::path file = fs::canonical(to_path(path), error);
  if (error == std::errc::no_such_file_or_directory) reject("the file was not found");
  if (error) reject("it cannot be reached: {}", error.message());
  if (!fs::is_regular_file(file, error)) reject("it is a folder or device, not a library");
  return to_utf8(file);
}

/// Whoever can change the install's plugins could then change aicf itself, so refusing them would
/// protect nobody.
bool is_in_open_install(const std::string& folder) {
  std::error_code error;
  return equivalent(to_path(folder), to_path(bundled_plugin_folder()), error) &&
         (platform::is_writable_by_everyone(own_library()) ||
          platform::is_writable_by_everyone(platform::folder_of(own_library())));
}

/// Whoever can write to a plugin, or to the folder of it or of a link to it, can run code here.
std::string trusted_file(const std::string& path) {
  if (os::is_unnamed(path)) return path;  // a parent's copy
  std::string file = existing_file(path);
  const std::string folder = file.substr(0, file.rfind('/') + 1);
  std::vector<std::string> open{file, folder};
  if (path != file) open.push_back(platform::folder_of(path));
  std::erase_if(open, [&](const std::string& place) {
    return !platform::is_writable_by_everyone(place) ||
           is_in_open_install(place == file ? folder : place);
  });
  if (open.empty()) return file;

  std::string cure = "copy it to a folder of your own";
  // Others rely on writing to a sticky folder, such as /tmp.
  std::error_code error;
  const fs::perms mode = fs::status(to_path(open.back()), error).permissions();
  if ((mode & fs::perms::sticky_bit) == fs::perms::none) {
    cure += ", or run chmod o-w";
    for (const std::string& place : open) cure += " " + formats::shell_word(place);
  }
  const std::string what =
      open[0] == file ? "it" : "its folder " + platform::absolute_path(open[0]);
  reject("{} is writable by everyone; {}", what, cure);
}

bool keeps_to_itself(const os::Linkage& linkage) {
  return linkage.libraries.empty() && !HostState::can_be_changed_by(linkage.imported_symbols);
}

}  // namespace

LibraryFile::LibraryFile(const std::string& path)
    : path_(trusted_file(path)),
      stamp_(FileStamp::of(path_)),
      is_bundled_(loader::is_bundled(path_)),
      reader_(is_source_file(path_) ? trusted_file(reader_of(path_)) : "") {}

LibraryFile LibraryFile::in_place(const std::string& path) {
  LibraryFile file(path);
  if (file.is_source()) return file;
  file.is_self_contained_ = keeps_to_itself(os::vet_library(BinaryFile(file.path_), kEntryPoint));
  return file;
}

LibraryFile LibraryFile::for_serving(const std::string& path, const std::string& cache_folder,
                                     bool live) {
  LibraryFile file(path);
  if (file.is_source()) return file;
  CopyOrder order{.original = {file.path_, change_mark(file.path_)},
                  .symbol = kEntryPoint,
                  .cache_folder = cache_folder,
                  .refuses_open_writer = live};
  const os::Linkage linkage = os::vet_library(BinaryFile(file.path_), kEntryPoint);
  file.is_self_contained_ = keeps_to_itself(linkage);
  if (file.is_bundled_ && !live) return file;
  if (!file.is_bundled_) add_private_dependencies(order, linkage);
  file.copy_ = Copy::of(order);
  // Another build may have taken its place just before it was copied.
  if (file.is_bundled_) file.is_bundled_ = loader::is_bundled(file.path_);
  return file;
}

const std::string& LibraryFile::file_to_open() const {
  if (is_source()) return reader_;
  return copy_ ? copy_->path() : path_;
}

const std::string& LibraryFile::file_for_child() const {
  const bool original_will_do = !copy_ || (!copy_->restore() && FileStamp::of(path_) == stamp_);
  return original_will_do ? path_ : copy_->path();
}

uint64_t LibraryFile::content_hash() const {
  return copy_ ? copy_->content_hash() : hash_file(path_);
}

}  // namespace aicf::loader
