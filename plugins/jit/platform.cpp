#include "platform.hpp"

#include <dlfcn.h>
#include <sys/statvfs.h>

#include <cstdlib>

namespace aicf::jit::platform {
namespace {

/// Without relative ones, since nothing is loaded from the working directory unasked.
std::vector<Path> folders_in(const char* variable) {
  const char* value = std::getenv(variable);
  std::vector<Path> folders;
  for (const std::string_view folder : split(value != nullptr ? value : "", ':')) {
    if (folder.starts_with('/')) folders.emplace_back(folder);
  }
  return folders;
}

}  // namespace

std::string nvrtc_file_name(int cuda_major) { return cat("libnvrtc.so.", cuda_major); }
std::string_view nvrtc_builtins_prefix() { return "libnvrtc-builtins.so."; }

std::vector<Path> library_folders() {
  std::vector<Path> folders = folders_in("LD_LIBRARY_PATH");
  for (const char* variable : {"CUDA_HOME", "CUDA_PATH", "CONDA_PREFIX"}) {
    for (const Path& root : folders_in(variable)) {
      folders.insert(folders.end(), {root / "lib64", root / "lib"});
    }
  }
  folders.insert(folders.end(), {"/usr/local/cuda/lib64", "/opt/cuda/lib64", "/usr/lib64",
                                 "/usr/lib/x86_64-linux-gnu", "/usr/lib/aarch64-linux-gnu"});
  return folders;
}

void* open_library(const Path& path) {
  void* library = dlopen(path.c_str(), RTLD_NOW | RTLD_LOCAL);
  if (library == nullptr) fail(dlerror());
  return library;
}

void* find_symbol(void* library, const char* name) { return dlsym(library, name); }

bool is_writable_by_everyone(const Path& path) {
  using std::filesystem::perms;
  std::error_code error;
  const perms permissions = std::filesystem::status(path, error).permissions();
  if (error || (permissions & perms::others_write) == perms::none) return false;
  struct statvfs mount{};
  return statvfs(path.c_str(), &mount) != 0 || (mount.f_flag & ST_RDONLY) == 0;
}

}  // namespace aicf::jit::platform
