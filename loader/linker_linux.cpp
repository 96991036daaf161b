#include <dlfcn.h>
#include <fmt/core.h>
#include <link.h>
#include <pthread.h>

#include <aicf/base/path.hpp>
#include <atomic>
#include <boost/core/demangle.hpp>
#include <chrono>
#include <filesystem>
#include <thread>

#include "formats/text.hpp"
#include "loader/elf_file.hpp"
#include "loader/linker.hpp"
#include "platform/environment.hpp"

namespace aicf::loader::os {
namespace {

namespace fs = std::filesystem;
using namespace std::chrono_literals;

/// A larger library outside a plugin's own folder is taken for an installed one.
constexpr uint64_t kMaxPrivateBytes = uint64_t{64} << 20;

const link_map& link_map_of(void* library) {
  link_map* map = nullptr;
  dlinfo(library, RTLD_DI_LINKMAP, static_cast<void*>(&map));
  return *map;
}

void append_folders(std::vector<std::string>& folders, const std::string& list,
                    const std::string& origin) {
  if (list.empty()) return;
  for (const std::string_view folder : base::split(list, ':')) {
    folders.push_back(folder.empty() ? "." : with_origin(std::string(folder), origin));
  }
}

std::atomic<int> fork_delays = 0;
thread_local int own_fork_delays = 0;  // a library's constructor may fork
std::atomic<int> forks_under_way = 0;

void wait_for_fork_delays() {
  ++forks_under_way;
  const auto deadline = std::chrono::steady_clock::now() + 2s;
  while (fork_delays > own_fork_delays && std::chrono::steady_clock::now() < deadline) {
    std::this_thread::sleep_for(100us);
  }
}

[[maybe_unused]] const int kForkHandlers = pthread_atfork(
    wait_for_fork_delays, [] { --forks_under_way; },
    [] {
      forks_under_way = 0;
      fork_delays = own_fork_delays;
    });

}  // namespace

OpeningScope prepare_to_open(const std::string& /*original*/) { return {RTLD_NOW | RTLD_LOCAL}; }

std::string explain_load_failure(const std::string& path, std::error_code /*error*/) {
  constexpr std::string_view kNoFile = ": cannot open shared object file: No such file";
  constexpr std::string_view kNoSymbol = "undefined symbol: ";
  const char* error = dlerror();
  std::string text = error == nullptr ? "no reason was given" : error;
  if (text.starts_with(path + ": ")) text.erase(0, path.size() + 2);
  if (const size_t end = text.find(kNoFile); end != std::string::npos) {
    return fmt::format("it needs {}, which was not found", text.substr(0, end));
  }
  if (text.starts_with(kNoSymbol)) {
    return fmt::format("it needs the symbol {}, which was not found",
                       boost::core::demangle(&text[kNoSymbol.size()]));
  }
  return "it could not be opened: " + text;
}

// The system knows each open library by the names under which it was asked for.
std::vector<Module> modules_needed_by(void* library) {
  const link_map& map = link_map_of(library);
  Elf64_Addr names = 0;
  for (const Elf64_Dyn* entry = map.l_ld; entry->d_tag != DT_NULL; ++entry) {
    if (entry->d_tag == DT_STRTAB) names = entry->d_un.d_ptr;
  }
  if (names < map.l_addr) names += map.l_addr;  // a read-only table of entries is not relocated

  std::vector<Module> modules;
  for (const Elf64_Dyn* entry = map.l_ld; entry->d_tag != DT_NULL; ++entry) {
    if (entry->d_tag != DT_NEEDED) continue;
    // NOLINTNEXTLINE(performance-no-int-to-ptr)
    const char* name = reinterpret_cast<const char*>(names + entry->d_un.d_val);
    if (is_runtime(name)) continue;
    const std::string origin = fs::path(map.l_name).parent_path();
    void* needed = dlopen(with_origin(name, origin).c_str(), RTLD_LAZY | RTLD_NOLOAD);
    if (needed == nullptr) continue;
    modules.push_back({needed, platform::absolute_path(link_map_of(needed).l_name)});
    dlclose(needed);  // `library` keeps it
  }
  return modules;
}

void pin(const Module& module) {
  dlopen(link_map_of(module.handle).l_name, RTLD_LAZY | RTLD_NOLOAD | RTLD_NODELETE);
}

std::vector<std::string> modules_named(const std::string& file_name) {
  std::vector<std::string> paths;
  dl_iterate_phdr(
      [](dl_phdr_info* module, size_t /*size*/, void* list) {
        static_cast<std::vector<std::string>*>(list)->emplace_back(module->dlpi_name);
        return 0;
      },
      &paths);
  // libx.so.9 may have been opened as libx.so or libx.so.9.1, which are links to one file.
  const std::string stem = file_name.substr(0, file_name.find('.'));
  std::vector<std::string> named;
  for (const std::string& path : paths) {
    const size_t start = path.rfind('/') + 1;
    if (start == 0 || path.compare(start, stem.size(), stem) != 0) continue;
    std::string beside = path.substr(0, start) + file_name;
    std::error_code error;
    if (beside == path || equivalent(base::to_path(beside), base::to_path(path), error)) {
      named.push_back(std::move(beside));
    }
  }
  return named;
}

// In the order that ld.so(8) gives.
std::vector<std::string> search_path(const Linkage& linkage, const std::string& folder,
                                     std::vector<std::string>& inherited) {
  std::vector<std::string> folders;
  if (linkage.runpath.empty()) {
    append_folders(folders, linkage.rpath, folder);
    folders.insert(folders.end(), inherited.begin(), inherited.end());
    inherited = folders;
  }
  append_folders(folders, platform::environment_variable("LD_LIBRARY_PATH"), "$ORIGIN");
  append_folders(folders, linkage.runpath, folder);
  return folders;
}

std::string find_private_library(const std::string& name, const std::string& folder,
                                 const std::vector<std::string>& search_path) {
  const bool is_path = name.find('/') != std::string::npos;
  for (const std::string& place : is_path ? std::vector<std::string>{""} : search_path) {
    const fs::path file = fs::path(place) / with_origin(name, folder);
    std::error_code error;
    const uint64_t size = fs::file_size(file, error);
    if (error || is_for_another_processor(file)) continue;
    // Installed libraries have a version in their name, and are not found through $ORIGIN.
    const bool looks_private = name.ends_with(".so") || file.native().starts_with(folder + "/");
    const bool is_private = equivalent(file.parent_path(), folder, error) ||
                            (looks_private && size <= kMaxPrivateBytes);
    return is_private ? fs::canonical(file.parent_path(), error) / file.filename() : "";
  }
  return {};
}

ForkDelay::ForkDelay() {
  ++fork_delays;
  while (own_fork_delays == 0 && forks_under_way > 0) {
    --fork_delays;
    std::this_thread::sleep_for(100us);
    ++fork_delays;
  }
  ++own_fork_delays;
}

ForkDelay::~ForkDelay() {
  --own_fork_delays;
  --fork_delays;
}

}  // namespace aicf::loader::os
