// All that the loader needs from the operating system beyond Boost.DLL and <filesystem>.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>

namespace aicf::platform {

#ifdef _WIN32
constexpr std::string_view kLibrarySuffix = ".dll";
constexpr std::string_view kProgramSuffix = ".exe";
constexpr char kPathListSeparator = ';';
#else
constexpr std::string_view kLibrarySuffix = ".so";
constexpr std::string_view kProgramSuffix;
constexpr char kPathListSeparator = ':';
#endif

/// Empty if it is not set.
std::string environment_variable(const char* name);

/// The folder for all of the user's caches; empty if the user has no home.
std::string user_cache_folder();

/// The program or library in which `address` lies; empty if it is in none.
std::string module_containing(const void* address);

/// Nothing on a read-only mount is, whatever its mode.
bool is_writable_by_everyone(const std::string& path);

/// Whether some process has a file open for writing. False where that cannot be known.
bool is_open_for_writing(const std::string& path);

/// When a file was last written, as finely as the system knows; 0 if there is none.
int64_t time_of_writing(const std::string& path);

/// Moves when a path comes to name another file, or that file's permissions change.
uint64_t metadata_mark(const std::string& path);

/// Whether the file was changed so long ago that another change would move its times.
bool is_settled(const std::string& path);

#ifndef _WIN32
/// Whether it lies on NFS or SMB.
bool is_on_network(const std::string& path);
#endif

/// Notices who writes to a file that `is_open_for_writing` cannot tell about.
class WriterWatch {
 public:
  explicit WriterWatch(std::string path);
  ~WriterWatch();
  WriterWatch(const WriterWatch&) = delete;
  WriterWatch& operator=(const WriterWatch&) = delete;

  /// Whether someone on this machine has written to it since this was made, and not closed it.
  [[nodiscard]] bool has_writer();

 private:
  std::string path_;
  int events_ = -1;
  bool has_writer_ = false;
};

}  // namespace aicf::platform
