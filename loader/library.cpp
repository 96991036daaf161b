#include "loader/library.hpp"

#include <aicf/base/path.hpp>
#include <algorithm>
#include <boost/dll/shared_library.hpp>
#include <set>

#include "formats/error.hpp"
#include "loader/copy.hpp"
#include "loader/descriptors.hpp"
#include "loader/host_state.hpp"
#include "loader/linker.hpp"
#include "loader/source_file.hpp"
#include "loader/weak_table.hpp"
#include "platform/environment.hpp"

namespace aicf::loader {
namespace {

namespace fs = std::filesystem;
using base::to_path;
using base::to_utf8;
using formats::reject;

void load(boost::dll::shared_library& library, const LibraryFile& file) {
  const os::OpeningScope scope = os::prepare_to_open(file.path());
  std::error_code error;
  library.load(to_path(file.file_to_open()).make_preferred(), error,
               static_cast<boost::dll::load_mode::type>(scope.mode));
  if (error) reject("{}", os::explain_load_failure(file.file_to_open(), error));
}

/// The idle threads of these OpenMP runtimes spin in their code, and nothing ends them.
bool keeps_threads(const os::Module& module) {
  const std::string name = to_utf8(to_path(module.path).filename());
  return name.starts_with("libgomp") || name.starts_with("vcomp") || name.starts_with("VCOMP");
}

/// The files that are really mapped, which may be copies. It pins those that must stay.
std::set<std::string> files_needed_by(void* library) {
  std::vector<void*> modules{library};
  std::set<std::string> paths;
  for (size_t next = 0; next < modules.size(); ++next) {
    for (const os::Module& needed : os::modules_needed_by(modules[next])) {
      if (paths.insert(needed.path).second) modules.push_back(needed.handle);
      if (keeps_threads(needed)) os::pin(needed);
    }
  }
  return paths;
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
  explicit Handle(LibraryFile opened) : file(std::move(opened)) {}
  Handle(const Handle&) = delete;
  Handle& operator=(const Handle&) = delete;
  ~Handle() {
    const HostState host(code);
    const os::ForkDelay delay;
    library.unload();
  }

  const AicfPlugin* open() {
    if (!file.is_self_contained()) code.push_back(file.file_to_open());
    const HostState host(code);
    const os::ForkDelay delay;
    load(library, file);
    if (!code.empty()) std::ranges::copy(files_needed_by(library.native()), back_inserter(code));
    return call_entry_point(library);
  }

  LibraryFile file;
  /// The files of the library and then of its dependencies; none if it is self-contained.
  std::vector<std::string> code;
  boost::dll::shared_library library;
};

Library::Library(std::shared_ptr<Handle> handle, const AicfPlugin* descriptor, std::string path,
                 FileStamp stamp)
    : handle_(std::move(handle)),
      original_(descriptor),
      descriptor_(copy_plugin(descriptor)),
      path_(std::move(path)),
      stamp_(stamp) {
  if (!is_source()) return;
  source_name_ = plugin_name_of(path_);
  descriptor_.name = source_name_.c_str();
  descriptor_.description = "";
  static_cast<void>(content_hash());  // of the text that `init` is about to read
}

// The system gives the code that is already open for a path, whatever the file now holds. The table
// mirrors its list, so that such code keeps the stamp and hash of the file that it came from.
std::shared_ptr<const Library> Library::open(const LibraryFile& file) {
  WeakTable<Library>& open_libraries = WeakTable<Library>::instance();
  if (auto library = open_libraries.find(file.file_to_open()); library && !file.is_source()) {
    return library;
  }

  const auto handle = std::make_shared<Handle>(file);
  std::shared_ptr<const Library> library(
      new Library(handle, handle->open(), file.path(), file.stamp()));
  if (!file.is_source()) open_libraries.add(file.file_to_open(), library);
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

bool Library::is_bundled() const { return handle_ != nullptr && handle_->file.is_bundled(); }

bool Library::is_copy() const { return handle_ != nullptr && handle_->file.is_copy(); }

bool Library::is_source() const { return handle_ != nullptr && handle_->file.is_source(); }

const std::string& Library::file_for_child() const {
  return is_linked_in() ? path_ : handle_->file.file_for_child();
}

HostState Library::save_host_state() const {
  static const auto& none = *new std::vector<std::string>;  // still there during exit
  return HostState(is_linked_in() ? none : handle_->code);
}

std::vector<std::string> Library::dependencies() const {
  std::set<std::string> paths;
  for (size_t index = 1; !is_linked_in() && index < handle_->code.size(); ++index) {
    const std::string& file = handle_->code[index];
    const auto copy = std::ranges::find(copied_dependencies(), file, &Copy::path);
    // In a child, the copies are its parent's.
    const std::string original =
        copy != copied_dependencies().end() ? (*copy)->original() : original_of(file);
    paths.insert(original.empty() ? file : original);
  }
  return {paths.begin(), paths.end()};
}

std::span<const SharedCopy> Library::copied_dependencies() const {
  if (!is_copy()) return {};
  return handle_->file.copy()->dependencies();
}

std::optional<uint64_t> Library::hash_of_dependency(const std::string& path) const {
  const auto copy = std::ranges::find(copied_dependencies(), path, &Copy::original);
  if (copy == copied_dependencies().end()) return std::nullopt;
  return (*copy)->content_hash();
}

uint64_t Library::content_hash() const {
  if (is_copy()) return handle_->file.content_hash();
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
  const auto holds = [&](const std::string& file, uint64_t hash) {
    return fs::is_regular_file(to_path(file), error) && hash_file(file) == hash;
  };
  return to_utf8(fs::canonical(to_path(path), error)) == path_ && holds(path_, content_hash()) &&
         std::ranges::all_of(copied_dependencies(), [&](const SharedCopy& copy) {
           return holds(copy->original(), copy->content_hash());
         });
}

}  // namespace aicf::loader
