#include "core/platform/locked_file.hpp"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include <aicf/sdk/call.hpp>
#include <cerrno>
#include <chrono>
#include <thread>

#include "formats/path.hpp"

namespace aicf::core {

using namespace std::chrono_literals;

LockedFile::LockedFile(std::string path, Mode mode) : path_(std::move(path)) {
  if (mode == Mode::kWrite) {
    std::error_code ignored;  // `open` reports what matters
    std::filesystem::create_directories(formats::to_path(path_).parent_path(), ignored);
  }
  const auto deadline = std::chrono::steady_clock::now() + (mode == Mode::kRead ? 1s : 20s);
  while (true) {
    open(mode);
    if (!exists() || try_lock(mode)) return;
    const bool late = std::chrono::steady_clock::now() > deadline;
    if (late && mode == Mode::kRead) return;  // at worst, the reader sees a line half written
    close();
    if (late) throw sdk::Error(AICF_ERROR, path_ + ": another process keeps it locked");
    std::this_thread::sleep_for(1ms);
  }
}

void LockedFile::open(Mode mode) {
  const int access = mode == Mode::kRead ? O_RDONLY : O_RDWR | O_CREAT;
  descriptor_ = ::open(path_.c_str(), access | O_CLOEXEC | O_NONBLOCK, 0666);
  if (!exists()) {
    if (mode == Mode::kRead && (errno == ENOENT || errno == ENOTDIR)) return;
    fail(errno);
  }
  struct stat status{};
  if (fstat(descriptor_, &status) == 0 && S_ISREG(status.st_mode)) return;
  close();
  throw sdk::Error(AICF_ERROR, path_ + ": it is not a regular file");
}

bool LockedFile::try_lock(Mode mode) const {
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

std::string LockedFile::read(uint64_t offset) const {
  std::string text(std::max(size(), offset) - offset, '\0');
  for (size_t done = 0; done < text.size();) {
    const ssize_t count = pread(descriptor_, text.data() + done, text.size() - done,
                                static_cast<off_t>(offset + done));
    if (count < 0 && errno != EINTR) fail(errno);
    if (count == 0) text.resize(done);
    if (count > 0) done += static_cast<size_t>(count);
  }
  return text;
}

void LockedFile::append(std::string_view text) {
  const uint64_t start = size();
  for (size_t done = 0; done < text.size();) {
    const ssize_t count = pwrite(descriptor_, text.data() + done, text.size() - done,
                                 static_cast<off_t>(start + done));
    if (count >= 0) {
      done += static_cast<size_t>(count);
    } else if (const int error = errno; error != EINTR) {
      truncate(start);
      fail(error);
    }
  }
}

void LockedFile::truncate(uint64_t size) {
  if (ftruncate(descriptor_, static_cast<off_t>(size)) != 0) fail(errno);
}

void LockedFile::fail(int error) const {
  throw sdk::Error(AICF_ERROR, path_ + ": " + std::generic_category().message(error));
}

}  // namespace aicf::core
