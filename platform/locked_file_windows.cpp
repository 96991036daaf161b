#include <windows.h>

#include <algorithm>

#include <aicf/base/path.hpp>
#include "platform/locked_file.hpp"

namespace aicf::platform {
namespace {

/// A lock keeps others from the bytes that it covers, so it lies on one that no file reaches.
constexpr uint64_t kLockedByte = uint64_t{1} << 62;
constexpr size_t kMostBytesAtOnce = size_t{1} << 30;

OVERLAPPED at(uint64_t offset) {
  OVERLAPPED place{};
  place.Offset = static_cast<DWORD>(offset);
  place.OffsetHigh = static_cast<DWORD>(offset >> 32);
  return place;
}

int last_error() { return static_cast<int>(GetLastError()); }

}  // namespace

void LockedFile::open(Mode mode) {
  const bool reads = mode == Mode::kRead;
  const DWORD writing = mode == Mode::kAppend ? FILE_APPEND_DATA : GENERIC_WRITE;
  descriptor_ = HandleToLong(
      CreateFileW(base::to_path(path_).c_str(), reads ? GENERIC_READ : GENERIC_READ | writing,
                  FILE_SHARE_READ | FILE_SHARE_WRITE | FILE_SHARE_DELETE, nullptr,
                  reads ? OPEN_EXISTING : OPEN_ALWAYS, FILE_ATTRIBUTE_NORMAL, nullptr));
  if (exists()) return;
  const int error = last_error();
  if (!reads || (error != ERROR_FILE_NOT_FOUND && error != ERROR_PATH_NOT_FOUND)) fail(error);
}

bool LockedFile::try_lock(Mode mode) const {
  OVERLAPPED place = at(kLockedByte);
  const DWORD kind = mode == Mode::kRead || mode == Mode::kAppend ? 0 : LOCKFILE_EXCLUSIVE_LOCK;
  return LockFileEx(LongToHandle(descriptor_), kind | LOCKFILE_FAIL_IMMEDIATELY, 0, 1, 0, &place) ||
         last_error() != ERROR_LOCK_VIOLATION;  // some file systems have no locks
}

void LockedFile::close() {
  if (!exists()) return;
  OVERLAPPED place = at(kLockedByte);
  UnlockFileEx(LongToHandle(descriptor_), 0, 1, 0, &place);
  CloseHandle(LongToHandle(descriptor_));
  descriptor_ = -1;
}

uint64_t LockedFile::size() const {
  LARGE_INTEGER size{};
  if (exists() && !GetFileSizeEx(LongToHandle(descriptor_), &size)) fail(last_error());
  return static_cast<uint64_t>(size.QuadPart);
}

size_t LockedFile::read_some(uint64_t offset, std::span<char> bytes) const {
  OVERLAPPED place = at(offset);
  DWORD count = 0;
  if (!ReadFile(LongToHandle(descriptor_), bytes.data(),
                static_cast<DWORD>(std::min(bytes.size(), kMostBytesAtOnce)), &count, &place) &&
      last_error() != ERROR_HANDLE_EOF) {
    fail(last_error());
  }
  return count;
}

size_t LockedFile::write_some(uint64_t offset, std::string_view bytes) {
  OVERLAPPED place = at(offset);
  DWORD count = 0;
  if (!WriteFile(LongToHandle(descriptor_), bytes.data(),
                 static_cast<DWORD>(std::min(bytes.size(), kMostBytesAtOnce)), &count, &place)) {
    fail(last_error());
  }
  return count;
}

void LockedFile::truncate(uint64_t size) {
  LARGE_INTEGER end{};
  end.QuadPart = static_cast<LONGLONG>(size);
  if (!SetFilePointerEx(LongToHandle(descriptor_), end, nullptr, FILE_BEGIN) ||
      !SetEndOfFile(LongToHandle(descriptor_))) {
    fail(last_error());
  }
}

// Nothing can be renamed over a file that those who wait for the lock have open. A writer that is
// killed here leaves a mixture of new and old lines, of which one may be damaged.
void LockedFile::replace(std::string_view text) {
  write(0, text);
  truncate(text.size());
}

}  // namespace aicf::platform
