#include "loader/library_file.hpp"

#include <fstream>
#include <random>

#include "formats/error.hpp"
#include "formats/file.hpp"
#include "formats/path.hpp"
#include "loader/file_state.hpp"
#include "loader/locations.hpp"
#include "loader/platform.hpp"

namespace aicf::loader {
namespace {

namespace fs = std::filesystem;
using formats::reject;
using formats::to_path;
using formats::to_utf8;

std::string existing_file(const std::string& path) {
  std::error_code error;
  const fs::path file = fs::canonical(to_path(path), error);
  if (error == std::errc::no_such_file_or_directory) reject("the file was not found");
  if (error) reject("it cannot be reached: {}", error.message());
  if (!fs::is_regular_file(file, error)) reject("it is a folder or device, not a library");
  return to_utf8(file);
}

/// Whoever can write to a plugin, or to the folder of it or of a link to it, can run code here.
std::string trusted_file(const std::string& path) {
  std::string file = existing_file(path);
  if (platform::is_writable_by_everyone(file)) {
    reject("it is writable by everyone; remove that permission with chmod o-w");
  }
  for (const std::string& folder : {formats::folder_of(path), formats::folder_of(file)}) {
    if (platform::is_writable_by_everyone(folder)) {
      reject("its folder {} is writable by everyone; move it to one that is not", folder);
    }
  }
  return file;
}

std::string read_whole(const std::string& file) {
  const uint64_t mark = change_mark(file);
  std::ifstream in = formats::open_file(file);
  const auto being_written = [&] {
    return platform::is_open_for_writing(file) || change_mark(file) != mark;
  };
  if (being_written()) reject("it is still being written");
  std::string bytes(FileStamp::of(file).size, '\0');
  in.read(bytes.data(), std::ssize(bytes));
  if (being_written()) reject("it is still being written");
  if (!in) reject("it could not be read to its end");
  return bytes;
}

/// Its name is never used again, since the system knows an open library by its path.
std::string make_folder_for_copy(const std::string& spare_folder) {
  std::error_code error;
  std::random_device random;
  const std::string name = fmt::format("aicf-{:08x}{:08x}", random(), random());
  for (const fs::path& parent : {fs::temp_directory_path(error), to_path(spare_folder)}) {
    if (parent.empty()) continue;
    fs::create_directories(parent, error);
    std::string folder = to_utf8(fs::absolute(parent, error) / name);
    if (platform::make_private_code_folder(folder)) return folder;
  }
  throw sdk::Error(AICF_ERROR,
                   "it cannot be copied: neither the temporary folder nor the cache folder can be "
                   "written and hold code; set TMPDIR to one that can");
}

}  // namespace

LibraryFile LibraryFile::in_place(const std::string& path) {
  LibraryFile file;
  file.path_ = trusted_file(path);
  file.is_bundled_ = loader::is_bundled(file.path_);
  platform::vet_library(file.path_, kEntryPoint);
  return file;
}

LibraryFile LibraryFile::copied(const std::string& path, const std::string& spare_folder) {
  LibraryFile file;
  file.path_ = trusted_file(path);
  file.is_bundled_ = loader::is_bundled(file.path_);
  const std::string bytes = read_whole(file.path_);

  const auto copy = std::make_shared<Copy>();
  copy->content_hash = hash_bytes(bytes);
  copy->folder = make_folder_for_copy(spare_folder);
  const fs::path place = to_path(copy->folder) / to_path(file.path_).filename();
  copy->path = to_utf8(place);
  std::ofstream out(place, std::ios::binary);
  out.write(bytes.data(), std::ssize(bytes));
  out.close();
  std::error_code error;
  fs::permissions(place, fs::perms::owner_all, error);
  if (!out) throw sdk::Error(AICF_ERROR, "there is no room for a copy of it in " + copy->folder);

  platform::vet_library(copy->path, kEntryPoint);
  platform::pin_origin(copy->path, formats::folder_of(file.path_));
  file.copy_ = copy;
  return file;
}

uint64_t LibraryFile::content_hash() const {
  return copy_ ? copy_->content_hash : hash_file(path_);
}

void LibraryFile::remove_copy() const {
  if (copy_) copy_->remove();
}

void LibraryFile::Copy::remove() const {
  std::error_code ignored;
  fs::remove_all(to_path(folder), ignored);
}

}  // namespace aicf::loader
