#include "loader/nvidia_libraries.hpp"

#include <aicf/base/path.hpp>
#include <algorithm>
#include <boost/dll/shared_library.hpp>
#include <map>
#include <mutex>

#include "formats/error.hpp"
#include "formats/names.hpp"
#include "loader/linker.hpp"
#include "loader/locations.hpp"
#include "platform/environment.hpp"
#include "platform/file.hpp"
#include "platform/process.hpp"

namespace aicf::loader {
namespace {

namespace fs = std::filesystem;
using base::NvidiaLibrary;
using base::to_path;
using base::to_utf8;

constexpr const char* kParentsLibraries = "AICF_WORKER_LIBRARIES";  // a path on each line

struct NvidiaFacts {
  const char* title;
  const char* stem;  // of its file's name, which CUDA's major version follows
  const char* pip_name;
  const char* pip_folder;  // in nvidia/; from CUDA 13 on, most share one instead
  /// What it asks the system for by a bare name, which may find another version or none. It is a
  /// pattern that starts at its own folder, with {} for the end of its own name, such as ".13".
  const char* companions;
  bool is_one_per_process = true;
  int own_major = 0;  // in place of CUDA's
};

const NvidiaFacts& facts_of(NvidiaLibrary library) {
  static constexpr std::array<NvidiaFacts, 3> kFacts{
      {{"cuBLAS", "libcublas.so.", "cublas", "cublas", "libcublasLt.so{}"},
       {"NVRTC", "libnvrtc.so.", "cuda-nvrtc", "cuda_nvrtc", "libnvrtc-builtins.so.*", false},
       // It compiles with pip's NVRTC, which for CUDA 13 does not look in its own folder.
       {"cuDNN", "libcudnn.so.", "cudnn", "cudnn", "../../cu13/lib/libnvrtc-builtins.so.*", true,
        9}}};
  return kFacts.at(static_cast<size_t>(library));
}

/// site-packages, or wherever else pip has put aicf. Empty if it has not.
fs::path pip_folder() {
  const fs::path prefix = to_path(install_prefix());
  std::error_code error;
  const bool is_package =
      exists(prefix / "__init__.py", error) || to_utf8(prefix.parent_path()).ends_with("-packages");
  return is_package ? prefix.parent_path() : fs::path();
}

/// Without relative ones, since nothing is loaded from the working directory unasked.
std::vector<fs::path> absolute_paths_in(std::string_view list, char separator) {
  std::vector<fs::path> paths;
  for (const std::string_view path : base::split(list, separator)) {
    if (path.starts_with('/')) paths.push_back(to_path(path));
  }
  return paths;
}

std::vector<fs::path> library_folders(const NvidiaFacts& facts, int cuda_major) {
  std::vector<fs::path> folders;
  const auto add = [&](std::string_view list, std::initializer_list<const char*> below) {
    for (const fs::path& root : absolute_paths_in(list, ':')) {
      for (const char* folder : below) folders.push_back(root / folder);
    }
  };
  if (const fs::path packages = pip_folder(); !packages.empty()) {
    folders.push_back(packages / "nvidia" / base::cat("cu", cuda_major) / "lib");
    folders.push_back(packages / "nvidia" / facts.pip_folder / "lib");
  }
  add(platform::environment_variable("LD_LIBRARY_PATH"), {""});
  for (const char* variable : {"CUDA_HOME", "CUDA_PATH", "CONDA_PREFIX"}) {
    add(platform::environment_variable(variable), {"lib64", "lib"});
  }
  add(AICF_CUDA_LIBRARY_DIRS, {""});
  add("/usr/local/cuda:/opt/cuda", {"lib64"});
  return folders;
}

/// The system's index of libraries holds their paths as C strings.
std::vector<std::string> indexed_libraries(const std::string& name) {
  std::vector<std::string> paths;
  std::ifstream index("/etc/ld.so.cache", std::ios::binary);
  for (std::string text; std::getline(index, text, '\0');) {
    if (text.starts_with('/') && text.ends_with("/" + name)) paths.push_back(text);
  }
  return paths;
}

/// Empty if there is none.
std::string locate(const NvidiaFacts& facts, const std::string& name, int cuda_major) {
  for (const fs::path& file :
       absolute_paths_in(platform::environment_variable(kParentsLibraries), '\n')) {
    if (file.filename() == name) return to_utf8(file);
  }
  const std::vector<std::string> loaded = os::modules_named(name);
  if (facts.is_one_per_process && !loaded.empty()) return platform::absolute_path(loaded[0]);
  const auto is_there = [](const fs::path& file) {
    std::error_code error;
    return is_regular_file(file, error);
  };
  for (const fs::path& folder : library_folders(facts, cuda_major)) {
    if (is_there(folder / name)) return to_utf8(folder / name);
  }
  for (const std::string& file : indexed_libraries(name)) {
    if (is_there(file)) return file;
  }
  return loaded.empty() ? "" : platform::absolute_path(loaded[0]);
}

/// Runs `use`, and says in its errors which file is to blame.
template <class Use>
auto blaming(NvidiaLibrary library, const std::string& path, const Use& use) {
  try {
    return use();
  } catch (const base::Error& error) {
    formats::reject("needs {}, and {} cannot be loaded: {}; install it again", title_of(library),
                    path, error.what());
  }
}

struct FoundFile {
  explicit FoundFile(std::string found) : path(std::move(found)) {
    for (const uint8_t byte : os::build_id(path)) build += fmt::format("{:02x}", byte);
    if (build.empty()) build = std::to_string(BinaryFile(path).size());
    file = {path.c_str(), build.c_str()};
  }

  std::string path;
  std::string build;
  base::NvidiaFile file{};
};

struct FoundFiles {
  platform::Mutex mutex;
  std::map<std::string, std::unique_ptr<FoundFile>> by_name;
};

FoundFiles& found_files() {
  static auto* const files = new FoundFiles;
  return *files;
}

void* open_for_good(const fs::path& file, bool is_one_per_process) {
  const std::vector<std::string> loaded = os::modules_named(to_utf8(file.filename()));
  const bool takes_loaded = is_one_per_process && !loaded.empty();
  const std::string path = takes_loaded ? loaded[0] : to_utf8(file);
  if (!takes_loaded) os::vet_library(BinaryFile(path));

  const os::ForkDelay delay;
  auto library = std::make_unique<boost::dll::shared_library>();
  std::error_code error;
  library->load(to_path(path), error, boost::dll::load_mode::rtld_lazy);
  if (error) formats::reject("{}", os::explain_load_failure(path, error));
  void* handle = library->native();
  platform::abandon(library.release());
  return handle;
}

std::vector<fs::path> companions_of(const NvidiaFacts& facts, const fs::path& library) {
  const fs::path pattern = library.parent_path() / fmt::format(fmt::runtime(facts.companions),
                                                               to_utf8(library.extension()));
  const std::string names = to_utf8(pattern.filename());
  std::vector<fs::path> files;
  std::error_code error;
  for (fs::directory_iterator entry(pattern.parent_path(), error), end; !error && entry != end;
       entry.increment(error)) {
    if (formats::glob_matches(names, to_utf8(entry->path().filename()))) files.push_back(*entry);
  }
  return files;
}

}  // namespace

int bundled_cuda_major() { return AICF_BUNDLED_CUDA_MAJOR; }

std::string_view title_of(NvidiaLibrary library) { return facts_of(library).title; }

std::string how_to_install(NvidiaLibrary library, int cuda_major) {
  const NvidiaFacts& facts = facts_of(library);
  if (pip_folder().empty()) {
    return fmt::format("install {} for CUDA {}, and add its folder to LD_LIBRARY_PATH", facts.title,
                       cuda_major);
  }
  std::string packages = base::pip_package(facts.pip_name, cuda_major);
  if (library == NvidiaLibrary::kNvrtc) {
    packages += " " + base::pip_package("cuda-runtime", cuda_major);  // for the headers
  }
  return "run `pip install " + packages + "`";
}

const base::NvidiaFile& find_nvidia_library(NvidiaLibrary library, int cuda_major) {
  const NvidiaFacts& facts = facts_of(library);
  const std::string name =
      base::cat(facts.stem, facts.own_major != 0 ? facts.own_major : cuda_major);
  FoundFiles& found = found_files();
  std::unique_lock<std::mutex> lock(found.mutex);
  if (const auto known = found.by_name.find(name); known != found.by_name.end()) {
    return known->second->file;
  }
  lock.unlock();
  const std::string path = locate(facts, name, cuda_major);
  if (path.empty()) {
    formats::reject("needs {}, and {} was not found; {}", facts.title, name,
                    how_to_install(library, cuda_major));
  }
  auto file = blaming(library, path, [&] { return std::make_unique<FoundFile>(path); });
  lock.lock();
  return found.by_name.try_emplace(name, std::move(file)).first->second->file;
}

// Another copy may have been loaded since this one was found, and two would mix their parts.
void* open_nvidia_library(NvidiaLibrary library, const std::string& path) {
  const NvidiaFacts& facts = facts_of(library);
  for (const fs::path& file : companions_of(facts, to_path(path))) {
    blaming(library, to_utf8(file), [&] { return open_for_good(file, true); });
  }
  return blaming(library, path,
                 [&] { return open_for_good(to_path(path), facts.is_one_per_process); });
}

std::string nvidia_libraries_for_worker() {
  std::string setting = base::cat(kParentsLibraries, "=");
  FoundFiles& found = found_files();
  const std::scoped_lock lock(found.mutex);
  for (const auto& [name, file] : found.by_name) setting += file->path + "\n";
  return setting;
}

}  // namespace aicf::loader
