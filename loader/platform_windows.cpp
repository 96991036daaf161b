#include <windows.h>
// windows.h comes first.
#include <aclapi.h>

#include <chrono>

#include "formats/path.hpp"
#include "loader/platform.hpp"

namespace aicf::loader::platform {
namespace {

namespace fs = std::filesystem;
using formats::to_path;
using formats::to_utf8;

constexpr DWORD kLongestPath = 32768;
constexpr DWORD kShareAll = FILE_SHARE_READ | FILE_SHARE_WRITE | FILE_SHARE_DELETE;

HANDLE open_existing(const std::string& path, DWORD access, DWORD sharing) {
  return CreateFileW(to_path(path).c_str(), access, sharing, nullptr, OPEN_EXISTING,
                     FILE_FLAG_BACKUP_SEMANTICS, nullptr);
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

/// An open library cannot be deleted, so a process that ends with one leaves its copy behind. Those
/// that are still in use resist this.
void remove_old_copies(const fs::path& like) {
  const std::wstring name = like.filename().native();
  const std::wstring prefix = name.substr(0, name.find(L'-') + 1);
  const auto an_hour_ago = fs::file_time_type::clock::now() - std::chrono::hours(1);
  std::error_code error;
  std::error_code ignored;
  for (fs::directory_iterator entry(like.parent_path(), error), end; !error && entry != end;
       entry.increment(error)) {
    const std::wstring other = entry->path().filename().native();
    if (other.size() == name.size() && other.starts_with(prefix) &&
        other.find_first_not_of(L"0123456789abcdef", prefix.size()) == std::wstring::npos &&
        entry->last_write_time(ignored) < an_hour_ago) {
      fs::remove_all(entry->path(), ignored);
    }
  }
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
  return is_writable;
}

bool is_open_for_writing(const std::string& path) {
  const HANDLE file = open_existing(path, GENERIC_READ, kShareAll & ~FILE_SHARE_WRITE);
  if (file == INVALID_HANDLE_VALUE) return GetLastError() == ERROR_SHARING_VIOLATION;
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

// It takes the rights of the temporary or cache folder, and on Windows each is the user's own.
bool make_private_code_folder(const std::string& path) {
  [[maybe_unused]] static const bool swept = (remove_old_copies(to_path(path)), true);
  return CreateDirectoryW(to_path(path).c_str(), nullptr) != 0;
}

}  // namespace aicf::loader::platform
