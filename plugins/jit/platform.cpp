#include "platform.hpp"

#include <dlfcn.h>
#include <sys/statvfs.h>

namespace aicf::jit::platform {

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
