#include "loader/library.hpp"

#include <xxhash.h>

#include <boost/dll/shared_library.hpp>
#include <fstream>
#include <map>
#include <vector>

#include "formats/error.hpp"
#include "formats/file.hpp"
#include "formats/path.hpp"
#include "loader/descriptors.hpp"
#include "loader/platform.hpp"

namespace aicf::loader {
namespace {

namespace fs = std::filesystem;
using formats::reject;
using formats::to_path;
using formats::to_utf8;

constexpr const char* kEntryPoint = "aicf_plugin_entry";

/// The system gives the code that is already open for a path, whatever the file now holds. This
/// mirrors its list, so that such code keeps the stamp and hash of the file that it came from.
class OpenLibraries {
 public:
  static OpenLibraries& instance() {
    static OpenLibraries& libraries = *new OpenLibraries;  // still there during exit
    return libraries;
  }

  std::shared_ptr<const Library> find(const std::string& path) {
    const std::scoped_lock lock(mutex_);
    const auto entry = libraries_.find(path);
    return entry == libraries_.end() ? nullptr : entry->second.lock();
  }

  void add(const std::shared_ptr<const Library>& library) {
    const std::scoped_lock lock(mutex_);
    std::erase_if(libraries_, [](const auto& entry) { return entry.second.expired(); });
    libraries_.emplace(library->path(), library);
  }

 private:
  std::mutex mutex_;
  std::map<std::string, std::weak_ptr<const Library>> libraries_;
};

std::string existing_file(const std::string& path) {
  std::error_code error;
  const fs::path file = fs::canonical(to_path(path), error);
  if (error == std::errc::no_such_file_or_directory) reject("the file was not found");
  if (error) reject("it cannot be reached: {}", error.message());
  if (!fs::is_regular_file(file, error)) reject("it is a folder or device, not a library");
  return to_utf8(file);
}

/// Whoever can write to a plugin, or to the folder of it or of a link to it, can run code here.
void check_permissions(const std::string& path, const std::string& file) {
  if (platform::is_writable_by_everyone(file)) {
    reject("it is writable by everyone; remove that permission with chmod o-w");
  }
  for (const std::string& folder : {formats::folder_of(path), formats::folder_of(file)}) {
    if (platform::is_writable_by_everyone(folder)) {
      reject("its folder {} is writable by everyone; move it to one that is not", folder);
    }
  }
}

const AicfPlugin* call_entry_point(const boost::dll::shared_library& library) {
  if (!library.has(kEntryPoint)) reject("it is not a plugin: it does not export {}", kEntryPoint);
  try {
    return library.get<decltype(aicf_plugin_entry)>(kEntryPoint)();
  } catch (...) {
    reject("{} threw an exception", kEntryPoint);
  }
}

uint64_t hash_file(const std::string& path) {
  std::ifstream in(to_path(path), std::ios::binary);
  std::vector<char> chunk(size_t{1} << 16);
  XXH3_state_t state{};
  XXH3_64bits_reset(&state);
  while (in.read(chunk.data(), std::ssize(chunk)).gcount() > 0) {
    XXH3_64bits_update(&state, chunk.data(), in.gcount());
  }
  return XXH3_64bits_digest(&state);
}

}  // namespace

FileStamp FileStamp::of(const std::string& path) {
  std::error_code error;
  const fs::file_time_type modified = fs::last_write_time(to_path(path), error);
  if (error) return {};
  return {fs::file_size(to_path(path), error), modified.time_since_epoch().count()};
}

Library::Library(std::shared_ptr<void> handle, const AicfPlugin* descriptor, std::string path,
                 FileStamp stamp)
    : handle_(std::move(handle)),
      original_(descriptor),
      descriptor_(copy_plugin(descriptor)),
      path_(std::move(path)),
      stamp_(stamp) {}

std::shared_ptr<const Library> Library::open(const std::string& path) {
  const std::string file = existing_file(path);
  check_permissions(path, file);
  if (auto library = OpenLibraries::instance().find(file)) return library;

  const FileStamp stamp = FileStamp::of(file);
  platform::vet_library(file, kEntryPoint);
  std::error_code error;
  const auto handle = std::make_shared<boost::dll::shared_library>(
      to_path(file), error, boost::dll::load_mode::rtld_now | boost::dll::load_mode::rtld_local);
  if (error) reject("{}", platform::explain_load_failure(file));

  std::shared_ptr<const Library> library(
      new Library(handle, call_entry_point(*handle), file, stamp));
  OpenLibraries::instance().add(library);
  return library;
}

std::shared_ptr<const Library> Library::linked_in(const AicfPlugin* descriptor) {
  // By its code, since the descriptor itself may be on the heap.
  const auto* code = reinterpret_cast<const void*>(copy_plugin(descriptor).init);
  std::error_code error;
  const std::string file =
      to_utf8(fs::canonical(to_path(platform::module_containing(code)), error));
  return std::shared_ptr<const Library>(
      new Library(nullptr, descriptor, file, FileStamp::of(file)));
}

uint64_t Library::content_hash() const {
  std::call_once(hashed_, [this] {
    hash_ = hash_file(path_);
    if (changed_on_disk()) hash_ = XXH3_64bits(&stamp_, sizeof stamp_);
  });
  return hash_;
}

}  // namespace aicf::loader
