#include "platform/locked_file.hpp"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include <aicf/base/error.hpp>
#include <cerrno>

#include "platform/file.hpp"

namespace aicf::platform {

void LockedFile::open(Mode mode) {
  const int access =
      mode == Mode::kRead ? O_RDONLY : O_RDWR | O_CREAT | (mode == Mode::kAppend ? O_APPEND : 0);
  descriptor_ = ::open(path_.c_str(), access | O_CLOEXEC | O_NONBLOCK, 0666);
  if (!exists()) {
    if (mode == Mode::kRead && (errno == ENOENT || errno == ENOTDIR)) return;
    fail(errno);
  }
  struct stat status{};
  if (fstat(descriptor_, &status) == 0 && S_ISREG(status.st_mode)) return;
  close();
  throw base::Error(AICF_ERROR, path_ + ": it is not a regular file");
}

bool LockedFile::try_lock(Mode mode) const {
  if (mode == Mode::kAppend) return true;
  if (flock(descriptor_, (mode == Mode::kRead ? LOCK_SH : LOCK_EX) | LOCK_NB) != 0) {
    return errno != EWOULDBLOCK && errno != EINTR;  // some file systems have no locks
  }
  // The last holder may have renamed a new file over the one that was opened.
  struct stat opened{};
  struct stat named{};
  return fstat(descriptor_, &opened) == 0 && stat(path_.c_str(), &named) == 0 &&
         opened.st_ino == named.st_ino && opened.st_dev == named.st_dev;
}

void LockedFile::close() {
  if (!exists()) return;
  flock(descriptor_, LOCK_UN);  // closing is not enough if a forked child has a copy
  ::close(descriptor_);
  descriptor_ = -1;
}

uint64_t LockedFile::size() const {
  struct stat status{};
  if (exists() && fstat(descriptor_, &status) != 0) fail(errno);
  return static_cast<uint64_t>(status.st_size);
}

size_t LockedFile::read_some(uint64_t offset, std::span<char> bytes) const {
  while (true) {
    const ssize_t count =
        pread(descriptor_, bytes.data(), bytes.size(), static_cast<off_t>(offset));
    if (count >= 0) return count;
    if (errno != EINTR) fail(errno);
  }
}

size_t LockedFile::write_some(uint64_t offset, std::string_view bytes) {
  const ssize_t count = pwrite(descriptor_, bytes.data(), bytes.size(), static_cast<off_t>(offset));
  if (count < 0 && errno != EINTR) fail(errno);
  return std::max<ssize_t>(count, 0);
}

void LockedFile::truncate(uint64_t size) {
  if (ftruncate(descriptor_, static_cast<off_t>(size)) != 0) fail(errno);
}

void LockedFile::replace(std::string_view text) { write_file(path_, text); }

}  // namespace aicf::platform
