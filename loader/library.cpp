#include "loader/library.hpp"

#include <boost/dll/shared_library.hpp>
#include <map>
#include <set>

#include "formats/error.hpp"
#include "formats/path.hpp"
#include "loader/descriptors.hpp"
#include "loader/platform.hpp"

namespace aicf::loader {
namespace {

namespace fs = std::filesystem;
using formats::reject;
using formats::to_path;
using formats::to_utf8;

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

void load(boost::dll::shared_library& library, const std::string& file) {
  const platform::OpeningScope scope = platform::prepare_to_open(file);
  std::error_code error;
  library.load(to_path(file).make_preferred(), error,
               static_cast<boost::dll::load_mode::type>(scope.mode));
  if (error) reject("{}", platform::explain_load_failure(file, error));
}

const AicfPlugin* call_entry_point(const boost::dll::shared_library& library) {
  if (!library.has(kEntryPoint)) reject("it is not a plugin: it does not export {}", kEntryPoint);
  try {
    return library.get<decltype(aicf_plugin_entry)>(kEntryPoint)();
  } catch (...) {
    reject("{} threw an exception", kEntryPoint);
  }
}

}  // namespace

/// Unloads the library, and only then lets go of its file.
struct Library::Handle {
  LibraryFile file;
  boost::dll::shared_library library{};
};

Library::Library(std::shared_ptr<Handle> handle, const AicfPlugin* descriptor, std::string path,
                 FileStamp stamp, std::optional<uint64_t> copy_hash)
    : handle_(std::move(handle)),
      original_(descriptor),
      descriptor_(copy_plugin(descriptor)),
      path_(std::move(path)),
      stamp_(stamp),
      copy_hash_(copy_hash) {}

std::shared_ptr<const Library> Library::open(const LibraryFile& file) {
  if (auto library = OpenLibraries::instance().find(file.file_to_open())) return library;

  const FileStamp stamp = FileStamp::of(file.path());
  const auto handle = std::make_shared<Handle>(Handle{file});
  load(handle->library, file.file_to_open());

  const auto copy_hash = file.is_copy() ? std::optional(file.content_hash()) : std::nullopt;
  std::shared_ptr<const Library> library(
      new Library(handle, call_entry_point(handle->library), file.path(), stamp, copy_hash));
  if (!file.is_copy()) OpenLibraries::instance().add(library);
  return library;
}

std::shared_ptr<const Library> Library::open(const std::string& path) {
  return open(LibraryFile::in_place(path));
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

std::string Library::file_for_child() const {
  return std::filesystem::exists(handle_->file.file_to_open()) ? handle_->file.file_to_open()
                                                               : path_;
}

bool Library::is_bundled() const { return handle_ != nullptr && handle_->file.is_bundled(); }

std::vector<std::string> Library::dependencies() const {
  if (is_linked_in()) return {};
  std::vector<void*> modules{handle_->library.native()};
  std::set<std::string> paths;
  for (size_t next = 0; next < modules.size(); ++next) {
    for (const platform::Module& needed : platform::modules_needed_by(modules[next])) {
      if (paths.insert(needed.path).second) modules.push_back(needed.handle);
    }
  }
  return {paths.begin(), paths.end()};
}

uint64_t Library::content_hash() const {
  if (copy_hash_) return *copy_hash_;
  std::call_once(hashed_, [this] {
    hash_ = hash_file(path_);
    if (changed_on_disk())
      hash_ = hash_bytes({reinterpret_cast<const char*>(&stamp_), sizeof stamp_});
  });
  return hash_;
}

// By content, since two builds of one size can be written within a tick of the file system's clock.
bool Library::is_current_at(const std::string& path) const {
  std::error_code error;
  return to_utf8(fs::canonical(to_path(path), error)) == path_ &&
         fs::is_regular_file(to_path(path_), error) && content_hash() == hash_file(path_);
}

}  // namespace aicf::loader
