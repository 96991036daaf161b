#include <dlfcn.h>
#include <fcntl.h>
#include <link.h>
#include <sys/inotify.h>
#include <sys/stat.h>
#include <sys/statfs.h>
#include <sys/statvfs.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <chrono>
#include <csignal>
#include <cstdlib>
#include <filesystem>

#include "platform/environment.hpp"

namespace aicf::platform {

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
  if (stat(path.c_str(), &status) != 0 || (status.st_mode & S_IWOTH) == 0) return false;
  struct statvfs mount{};
  return statvfs(path.c_str(), &mount) != 0 || (mount.f_flag & ST_RDONLY) == 0;
}

// The kernel grants a read lease only on a file that nobody has open for writing. It would tell of
// a writer who comes in the meantime by SIGIO, which kills, so it is asked for one that is ignored.
bool is_open_for_writing(const std::string& path) {
  struct stat status{};
  if (stat(path.c_str(), &status) != 0 || !S_ISREG(status.st_mode)) return false;
  if (is_on_network(path)) return false;  // it grants no lease that its server has not delegated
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

// File times come from a clock that ticks 100 times a second at least, or are whole seconds.
bool is_settled(const std::string& path) {
  using namespace std::chrono;
  struct stat status{};
  if (stat(path.c_str(), &status) != 0) return false;
  const nanoseconds changed = seconds(status.st_ctim.tv_sec) + nanoseconds(status.st_ctim.tv_nsec);
  return system_clock::now().time_since_epoch() - changed >
         (status.st_ctim.tv_nsec != 0 ? 30ms : 3000ms);
}

bool is_on_network(const std::string& path) {
  constexpr uint32_t kNfs = 0x6969;
  constexpr uint32_t kCifs = 0xFF534D42;
  constexpr uint32_t kSmb2 = 0xFE534D42;
  struct statfs mount{};
  if (statfs(path.c_str(), &mount) != 0) return false;
  const auto type = static_cast<uint32_t>(mount.f_type);
  return type == kNfs || type == kCifs || type == kSmb2;
}

WriterWatch::WriterWatch(std::string path) : path_(std::move(path)) {
  static_cast<void>(has_writer());
}

WriterWatch::~WriterWatch() {
  if (events_ >= 0) close(events_);
}

// The folder tells of a new file of that name, and the file itself of writes by any other path.
bool WriterWatch::has_writer() {
  // A user may have few inotify instances, and for the user's own file a lease tells.
  if (struct stat status{};
      events_ < 0 && stat(path_.c_str(), &status) == 0 && status.st_uid != geteuid()) {
    events_ = inotify_init1(IN_NONBLOCK | IN_CLOEXEC);
  }
  if (events_ < 0) return false;
  std::error_code error;
  const std::filesystem::path file = std::filesystem::weakly_canonical(path_, error);
  constexpr uint32_t kWrites = IN_MODIFY | IN_CLOSE_WRITE;
  const int of_file = inotify_add_watch(events_, file.c_str(), kWrites);
  const int of_folder = inotify_add_watch(events_, file.parent_path().c_str(),
                                          kWrites | IN_MOVED_TO | IN_DELETE | IN_EXCL_UNLINK);

  alignas(inotify_event) std::array<char, 4096> buffer{};
  for (ssize_t size = 0; (size = read(events_, buffer.data(), buffer.size())) > 0;) {
    for (size_t at = 0; at < static_cast<size_t>(size);) {
      const auto& event = *reinterpret_cast<const inotify_event*>(&buffer[at]);
      const bool names_it =
          event.wd == of_folder && event.len != 0 && file.filename() == &buffer[at + sizeof event];
      if (event.wd == of_file || names_it || (event.mask & IN_Q_OVERFLOW) != 0) {
        has_writer_ = (event.mask & IN_MODIFY) != 0;
      }
      at += sizeof event + event.len;
    }
  }
  return has_writer_;
}

}  // namespace aicf::platform
