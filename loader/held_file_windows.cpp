// A file is held by a handle that lets nobody write or delete it.
#include <fmt/core.h>
#include <windows.h>

#include <aicf/base/error.hpp>
#include <chrono>
#include <random>

#include <aicf/base/path.hpp>
#include "loader/held_file.hpp"
#include "loader/host_state.hpp"
#include "platform/environment.hpp"
#include "platform/file.hpp"

namespace aicf::loader::os {
namespace {

namespace fs = std::filesystem;
using base::to_path;
using base::to_utf8;

/// A finished file gets this time, so that any later write shows.
constexpr int64_t kSealTime = 126'444'736'000'000'000;

bool seal(const fs::path& path) {
  const HANDLE file =
      CreateFileW(path.c_str(), FILE_WRITE_ATTRIBUTES, 0, nullptr, OPEN_EXISTING, 0, nullptr);
  if (file == INVALID_HANDLE_VALUE) return false;
  const FILETIME time{static_cast<DWORD>(kSealTime), static_cast<DWORD>(kSealTime >> 32)};
  const bool is_sealed = SetFileTime(file, nullptr, nullptr, &time) != 0;
  CloseHandle(file);
  return is_sealed;
}

/// An open library cannot be deleted, so a process that ends with one leaves its copy behind. Those
/// that are still in use resist this.
void remove_old_copies(const fs::path& folder) {
  const auto a_minute_ago = fs::file_time_type::clock::now() - std::chrono::minutes(1);
  std::error_code error;
  std::error_code ignored;
  for (fs::directory_iterator entry(folder, error), end; !error && entry != end;
       entry.increment(error)) {
    if (entry->last_write_time(ignored) < a_minute_ago) fs::remove_all(entry->path(), ignored);
  }
}

}  // namespace

// It takes the rights of the cache folder, which on Windows is the user's own.
std::string folder_of_copies(const std::string& cache_folder) { return cache_folder + "/copies"; }

SharedFile write_and_hold(const std::string& path, std::string_view bytes) {
  std::error_code error;
  fs::create_directories(to_path(path).parent_path(), error);
  base::guarded(nullptr, 0, [&] { platform::write_file(path, bytes); });
  seal(to_path(path));
  return hold(path);
}

SharedFile hold(const std::string& path) {
  const HANDLE file = CreateFileW(to_path(path).c_str(), GENERIC_READ, FILE_SHARE_READ, nullptr,
                                  OPEN_EXISTING, 0, nullptr);
  if (file == INVALID_HANDLE_VALUE) return nullptr;
  std::shared_ptr<void> owner(file, CloseHandle);
  LARGE_INTEGER size{};
  if (platform::time_of_writing(path) != kSealTime || !GetFileSizeEx(file, &size)) return nullptr;
  const HANDLE mapping = CreateFileMappingW(file, nullptr, PAGE_READONLY, 0, 0, nullptr);
  if (mapping == nullptr) return nullptr;
  const auto* start = static_cast<const char*>(MapViewOfFile(mapping, FILE_MAP_READ, 0, 0, 0));
  CloseHandle(mapping);
  if (start == nullptr) return nullptr;
  return {new HeldFile{path, {start, static_cast<size_t>(size.QuadPart)}},
          [owner](const HeldFile* held) mutable {
            UnmapViewOfFile(held->bytes.data());
            owner.reset();
            delete held;
          }};
}

// Windows loads no library without a name, so it lies in the temporary folder.
SharedFile hold_unnamed(const std::string& name, std::string_view bytes) {
  std::error_code error;
  const fs::path copies = fs::temp_directory_path(error) / "aicf-copies";
  if (error) return nullptr;
  remove_old_copies(copies);
  std::random_device random;
  const fs::path folder = copies / fmt::format("{:08x}{:08x}", random(), random());
  SharedFile held = write_and_hold(to_utf8(folder / to_path(name)), bytes);
  if (held == nullptr) return nullptr;
  return {held.get(), [held, folder](const HeldFile* /*file*/) mutable {
            held.reset();
            std::error_code ignored;
            fs::remove_all(folder, ignored);
          }};
}

bool is_unnamed(const std::string& /*path*/) { return false; }

void remove_unless_held(const std::string& path) { DeleteFileW(to_path(path).c_str()); }

std::vector<HostSetting> host_settings() { return {}; }

}  // namespace aicf::loader::os
