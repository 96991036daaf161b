#include <dlfcn.h>
#include <fcntl.h>
#include <fmt/core.h>
#include <link.h>
#include <sys/stat.h>
#include <sys/statfs.h>
#include <sys/statvfs.h>
#include <unistd.h>

#include <boost/core/demangle.hpp>
#include <cerrno>
#include <csignal>
#include <cstdlib>
#include <filesystem>

#include "loader/platform.hpp"

namespace aicf::loader::platform {
namespace {

/// These refuse a lease whenever their server has not delegated the file.
bool is_on_nfs_or_smb(const std::string& path) {
  constexpr uint32_t kNfs = 0x6969;
  constexpr uint32_t kCifs = 0xFF534D42;
  constexpr uint32_t kSmb2 = 0xFE534D42;
  struct statfs mount{};
  if (statfs(path.c_str(), &mount) != 0) return false;
  const auto type = static_cast<uint32_t>(mount.f_type);
  return type == kNfs || type == kCifs || type == kSmb2;
}

}  // namespace

std::string environment_variable(const char* name) {
  const char* value = secure_getenv(name);  // a set-uid program must not load its caller's code
  return value == nullptr ? "" : value;
}

std::string user_cache_folder() {
  if (std::string xdg = environment_variable("XDG_CACHE_HOME"); xdg.starts_with('/')) return xdg;
  const std::string home = environment_variable("HOME");
  return home.starts_with('/') ? home + "/.cache" : "";
}

std::string module_containing(const void* address) {
  Dl_info info{};
  void* module = nullptr;
  if (dladdr1(address, &info, &module, RTLD_DL_LINKMAP) == 0) return {};
  const char* name = static_cast<const link_map*>(module)->l_name;
  return *name == '\0' ? "/proc/self/exe" : name;
}

bool is_writable_by_everyone(const std::string& path) {
  struct stat status{};
  return stat(path.c_str(), &status) == 0 && (status.st_mode & S_IWOTH) != 0;
}

// The kernel grants a read lease only on a file that nobody has open for writing. It would tell of
// a writer who comes in the meantime by SIGIO, which kills, so it is asked for one that is ignored.
bool is_open_for_writing(const std::string& path) {
  struct stat status{};
  if (stat(path.c_str(), &status) != 0 || !S_ISREG(status.st_mode)) return false;
  if (is_on_nfs_or_smb(path)) return false;
  const int file = open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK);
  if (file < 0) return false;
  const bool refused = fcntl(file, F_SETSIG, SIGURG) == 0 &&
                       fcntl(file, F_SETLEASE, F_RDLCK) != 0 && errno == EAGAIN;
  fcntl(file, F_SETLEASE, F_UNLCK);  // closing would not end it if a child had inherited it
  close(file);
  return refused;
}

int64_t time_of_writing(const std::string& path) {
  std::error_code error;
  const auto time = std::filesystem::last_write_time(path, error);
  return error ? 0 : time.time_since_epoch().count();
}

uint64_t metadata_mark(const std::string& path) {
  constexpr uint64_t kOdd = 1'000'000'007;
  struct stat status{};
  if (stat(path.c_str(), &status) != 0) return 0;
  return (status.st_ino * kOdd + status.st_ctim.tv_sec) * kOdd + status.st_ctim.tv_nsec;
}

bool make_private_code_folder(const std::string& path) {
  if (mkdir(path.c_str(), S_IRWXU) != 0) return false;
  struct statvfs mount{};
  if (statvfs(path.c_str(), &mount) != 0 || (mount.f_flag & ST_NOEXEC) == 0) return true;
  rmdir(path.c_str());
  return false;
}

OpeningScope prepare_to_open(const std::string& /*path*/) { return {RTLD_NOW | RTLD_LOCAL}; }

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

}  // namespace aicf::loader::platform
