// A file is held by a shared lock. That lasts as long as its mapping, and so takes no descriptor.
#include <dlfcn.h>
#include <fcntl.h>
#include <sys/file.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <filesystem>
#include <utility>

#include "loader/held_file.hpp"
#include "platform/environment.hpp"

namespace aicf::loader::os {
namespace {

namespace fs = std::filesystem;

/// A finished file gets this time, so that any later write shows.
constexpr timespec kSealTime{.tv_sec = 1'000'000'000, .tv_nsec = 0};

struct Descriptor {
  explicit Descriptor(int opened) : number(opened) {}
  Descriptor(const Descriptor&) = delete;
  Descriptor& operator=(const Descriptor&) = delete;
  ~Descriptor() {
    if (number >= 0) close(number);
  }

  int number;
};

bool is_private(const struct stat& status) {
  return status.st_uid == geteuid() && (status.st_mode & (S_IRWXG | S_IRWXO)) == 0;
}

bool is_private_folder(const std::string& path) {
  struct stat status{};
  return lstat(path.c_str(), &status) == 0 && S_ISDIR(status.st_mode) && is_private(status);
}

std::string two_folders_up(const std::string& path) {
  return path.substr(0, path.rfind('/', path.rfind('/') - 1));
}

// On a network, another machine could remove a file from under this one.
bool make_folder_for_code(const fs::path& folder) {
  std::error_code error;
  fs::create_directories(folder.parent_path(), error);
  struct statvfs mount{};
  if (statvfs(folder.parent_path().c_str(), &mount) != 0 || (mount.f_flag & ST_NOEXEC) != 0 ||
      platform::is_on_network(folder.parent_path())) {
    return false;
  }
  if (mkdir(folder.c_str(), S_IRWXU) != 0) {
    fchmodat(AT_FDCWD, folder.c_str(), S_IRWXU, AT_SYMLINK_NOFOLLOW);
  }
  return is_private_folder(folder);
}

bool write_all(int file, std::string_view bytes) {
  rlimit limit{};  // to pass it would end the process
  if (getrlimit(RLIMIT_FSIZE, &limit) == 0 && bytes.size() > limit.rlim_cur) return false;
  while (!bytes.empty()) {
    const ssize_t count = write(file, bytes.data(), bytes.size());
    if (count < 0 && errno == EINTR) continue;
    if (count <= 0) return false;
    bytes.remove_prefix(count);
  }
  return true;
}

template <class AtEnd>
SharedFile map_file(int file, size_t size, const std::string& path, const AtEnd& at_end) {
  void* start = mmap(nullptr, size, PROT_READ, MAP_PRIVATE, file, 0);
  if (start == MAP_FAILED) return nullptr;
  return {new HeldFile{path, {static_cast<const char*>(start), size}}, [=](const HeldFile* held) {
            munmap(start, size);
            at_end();
            delete held;
          }};
}

}  // namespace

std::string folder_of_copies(const std::string& cache_folder) {
  return cache_folder + "/copies-" + std::to_string(geteuid());
}

// A file without a name leaves nothing behind after a kill. Not every file system has those.
SharedFile write_and_hold(const std::string& path, std::string_view bytes) {
  const std::string folder = two_folders_up(path);
  if (!make_folder_for_code(folder)) return nullptr;
  std::string draft = folder + "/draft-XXXXXX";
  Descriptor file(open(folder.c_str(), O_TMPFILE | O_RDWR | O_CLOEXEC, S_IRUSR));
  const bool is_named = file.number < 0;
  if (is_named) {
    file.number = mkostemp(draft.data(), O_CLOEXEC);
  } else {
    draft = "/proc/self/fd/" + std::to_string(file.number);
  }
  if (file.number < 0) return nullptr;

  const std::array times{timespec{.tv_sec = 0, .tv_nsec = UTIME_OMIT}, kSealTime};
  if (flock(file.number, LOCK_SH | LOCK_NB) == 0 && write_all(file.number, bytes) &&
      futimens(file.number, times.data()) == 0) {
    if (hold(path) == nullptr) unlink(path.c_str());  // another process may have been quicker
    mkdir(fs::path(path).parent_path().c_str(), S_IRWXU);
    linkat(AT_FDCWD, draft.c_str(), AT_FDCWD, path.c_str(), AT_SYMLINK_FOLLOW);
  }
  if (is_named) unlink(draft.c_str());
  return hold(path);
}

SharedFile hold(const std::string& path) {
  const Descriptor file(open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK));
  struct stat status{};
  if (file.number < 0 || flock(file.number, LOCK_SH | LOCK_NB) != 0 ||
      fstat(file.number, &status) != 0 || status.st_nlink == 0 || !is_private(status) ||
      status.st_mtim.tv_sec != kSealTime.tv_sec || !is_private_folder(two_folders_up(path))) {
    return nullptr;
  }
  return map_file(file.number, status.st_size, path, [] {});
}

// Its path has the number of this process, since to a debugger or a child "self" is another.
SharedFile hold_unnamed(const std::string& name, std::string_view bytes) {
  constexpr size_t kLongestName = 200;
  Descriptor file(memfd_create(name.substr(0, kLongestName).c_str(), MFD_CLOEXEC));
  std::error_code error;
  const std::string path =
      "/proc" / fs::read_symlink("/proc/self", error) / "fd" / std::to_string(file.number);
  if (file.number < 0 || error || !write_all(file.number, bytes)) return nullptr;
  fchmod(file.number, S_IRUSR | S_IXUSR);
  // The system knows a library by its path, so the number of one that stays loaded is not reused.
  SharedFile held = map_file(file.number, bytes.size(), path, [path, number = file.number] {
    void* library = dlopen(path.c_str(), RTLD_LAZY | RTLD_NOLOAD);
    library != nullptr ? dlclose(library) : close(number);
  });
  if (held != nullptr) file.number = -1;
  return held;
}

bool is_unnamed(const std::string& path) {
  std::error_code error;
  return path.starts_with("/proc/") &&
         fs::read_symlink(path, error).native().starts_with("/memfd:");
}

void remove_unless_held(const std::string& path) {
  const Descriptor file(open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK));
  if (file.number >= 0 && flock(file.number, LOCK_EX | LOCK_NB) == 0) unlink(path.c_str());
}

}  // namespace aicf::loader::os
