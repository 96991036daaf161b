#include <windows.h>
// windows.h comes first.
#include <aclapi.h>
#include <winioctl.h>

#include <algorithm>

#include <aicf/base/path.hpp>
#include "platform/environment.hpp"

namespace aicf::platform {
namespace {

namespace fs = std::filesystem;
using base::to_path;
using base::to_utf8;

constexpr DWORD kLongestPath = 32768;
constexpr DWORD kShareAll = FILE_SHARE_READ | FILE_SHARE_WRITE | FILE_SHARE_DELETE;

HANDLE open_existing(const std::string& path, DWORD access, DWORD sharing, DWORD flags = 0) {
  return CreateFileW(to_path(path).c_str(), access, sharing, nullptr, OPEN_EXISTING,
                     FILE_FLAG_BACKUP_SEMANTICS | flags, nullptr);
}

bool lets_everyone_write(ACL* list) {
  if (list == nullptr) return true;
  for (DWORD index = 0; index < list->AceCount; ++index) {
    ACCESS_ALLOWED_ACE* entry = nullptr;  // one that denies has the same layout
    if (!GetAce(list, index, reinterpret_cast<void**>(&entry))) continue;
    const ACE_HEADER& header = entry->Header;
    if (header.AceType <= ACCESS_DENIED_ACE_TYPE && (header.AceFlags & INHERIT_ONLY_ACE) == 0 &&
        (entry->Mask & (FILE_WRITE_DATA | GENERIC_WRITE | GENERIC_ALL)) != 0 &&
        IsWellKnownSid(&entry->SidStart, WinWorldSid)) {
      return header.AceType == ACCESS_ALLOWED_ACE_TYPE;
    }
  }
  return false;
}

}  // namespace

std::string environment_variable(const char* name) {
  std::wstring value(kLongestPath, L'\0');
  value.resize(GetEnvironmentVariableW(to_path(name).c_str(), value.data(), kLongestPath));
  const std::u8string text = fs::path(value).u8string();  // it need not be a path
  return {text.begin(), text.end()};
}

std::string user_cache_folder() { return to_utf8(to_path(environment_variable("LOCALAPPDATA"))); }

std::string module_containing(const void* address) {
  HMODULE module = nullptr;
  if (!GetModuleHandleExW(
          GET_MODULE_HANDLE_EX_FLAG_FROM_ADDRESS | GET_MODULE_HANDLE_EX_FLAG_UNCHANGED_REFCOUNT,
          static_cast<const wchar_t*>(address), &module)) {
    return {};
  }
  std::wstring path(kLongestPath, L'\0');
  path.resize(GetModuleFileNameW(module, path.data(), kLongestPath));
  return to_utf8(path);
}

bool is_writable_by_everyone(const std::string& path) {
  ACL* list = nullptr;
  PSECURITY_DESCRIPTOR owner = nullptr;
  if (GetNamedSecurityInfoW(to_path(path).c_str(), SE_FILE_OBJECT, DACL_SECURITY_INFORMATION,
                            nullptr, nullptr, &list, nullptr, &owner) != ERROR_SUCCESS) {
    return false;
  }
  const bool is_writable = lets_everyone_write(list);
  LocalFree(owner);
  DWORD flags = 0;
  if (is_writable) {
    const fs::path volume = to_path(path).root_path().make_preferred();
    GetVolumeInformationW(volume.c_str(), nullptr, 0, nullptr, nullptr, &flags, nullptr, 0);
  }
  return is_writable && (flags & FILE_READ_ONLY_VOLUME) == 0;
}

// Only a handle that shuts writers out can tell. Its oplock makes a writer who comes in the
// meantime wait for the handle to close, and not fail. Wine grants none.
bool is_open_for_writing(const std::string& path) {
  const HANDLE file = open_existing(path, GENERIC_READ, kShareAll & ~FILE_SHARE_WRITE,
                                    FILE_FLAG_OPEN_REQUIRING_OPLOCK | FILE_FLAG_OVERLAPPED);
  if (file == INVALID_HANDLE_VALUE) return GetLastError() == ERROR_SHARING_VIOLATION;
  REQUEST_OPLOCK_INPUT_BUFFER request{REQUEST_OPLOCK_CURRENT_VERSION, sizeof request,
                                      OPLOCK_LEVEL_CACHE_READ | OPLOCK_LEVEL_CACHE_HANDLE,
                                      REQUEST_OPLOCK_INPUT_FLAG_REQUEST};
  REQUEST_OPLOCK_OUTPUT_BUFFER reply{};
  OVERLAPPED oplock{};
  const bool is_granted = !DeviceIoControl(file, FSCTL_REQUEST_OPLOCK, &request, sizeof request,
                                           &reply, sizeof reply, nullptr, &oplock) &&
                          GetLastError() == ERROR_IO_PENDING;
  if (DWORD bytes = 0; is_granted) {  // the system writes to `reply` until the request has ended
    CancelIo(file);
    GetOverlappedResult(file, &oplock, &bytes, TRUE);
  }
  CloseHandle(file);
  return false;
}

// MinGW's <filesystem> would give whole seconds.
int64_t time_of_writing(const std::string& path) {
  const HANDLE file = open_existing(path, FILE_READ_ATTRIBUTES, kShareAll);
  if (file == INVALID_HANDLE_VALUE) return 0;
  FILE_BASIC_INFO times{};
  GetFileInformationByHandleEx(file, FileBasicInfo, &times, sizeof times);
  CloseHandle(file);
  return times.LastWriteTime.QuadPart;
}

uint64_t metadata_mark(const std::string& path) {
  constexpr uint64_t kOdd = 1'000'000'007;
  const HANDLE file = open_existing(path, FILE_READ_ATTRIBUTES, kShareAll);
  if (file == INVALID_HANDLE_VALUE) return 0;
  BY_HANDLE_FILE_INFORMATION identity{};
  FILE_BASIC_INFO times{};
  GetFileInformationByHandle(file, &identity);
  GetFileInformationByHandleEx(file, FileBasicInfo, &times, sizeof times);
  CloseHandle(file);
  return identity.nFileIndexLow * kOdd + times.ChangeTime.QuadPart;
}

// FAT keeps times to two seconds.
bool is_settled(const std::string& path) {
  constexpr int64_t kThreeSeconds = 30'000'000;
  const HANDLE file = open_existing(path, FILE_READ_ATTRIBUTES, kShareAll);
  if (file == INVALID_HANDLE_VALUE) return false;
  FILE_BASIC_INFO times{};
  GetFileInformationByHandleEx(file, FileBasicInfo, &times, sizeof times);
  CloseHandle(file);
  FILETIME now{};
  GetSystemTimeAsFileTime(&now);
  const int64_t changed = std::max(times.ChangeTime.QuadPart, times.LastWriteTime.QuadPart);
  return (int64_t{now.dwHighDateTime} << 32 | now.dwLowDateTime) - changed > kThreeSeconds;
}

// Windows tells of any user's open writers.
WriterWatch::WriterWatch(std::string path) : path_(std::move(path)) {}
WriterWatch::~WriterWatch() = default;
bool WriterWatch::has_writer() { return false; }

}  // namespace aicf::platform
