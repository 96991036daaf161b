// All that the loader needs from the operating system beyond Boost.DLL and <filesystem>.
#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <string_view>
#include <system_error>
#include <vector>

namespace aicf::loader::platform {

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

bool is_writable_by_everyone(const std::string& path);

/// Whether some process has a file open for writing. False where that cannot be known.
bool is_open_for_writing(const std::string& path);

/// When a file was last written, as finely as the system knows; 0 if there is none.
int64_t time_of_writing(const std::string& path);

/// Moves when a path comes to name another file, or that file's permissions change.
uint64_t metadata_mark(const std::string& path);

/// Makes a new folder that only this user can enter. False, leaving nothing, if that fails or
/// libraries cannot be loaded from it.
bool make_private_code_folder(const std::string& path);

/// Throws unless the file is a whole library for this processor that mentions `symbol`. The system
/// would map a truncated one and crash, and would run the constructors of any library at all.
void vet_library(const std::string& path, std::string_view symbol);

/// The functions and variables that a library exports. Weak symbols, which templates leave behind,
/// and the linker's own are not counted. Throws if the file is damaged.
std::vector<std::string> exported_symbols(const std::string& path);

/// The bytes by which the linker told this build of a library from all others; empty if it has
/// none.
std::vector<uint8_t> build_id(const std::string& path);

/// A library that is open in this process.
struct Module {
  void* handle;
  std::string path;
};
/// Those that an open library is linked to directly, less the system's runtimes and the CUDA
/// driver.
std::vector<Module> modules_needed_by(void* library);

/// Makes a vetted copy of a library seek its dependencies as it would in `folder`.
void pin_origin(const std::string& copy, const std::string& folder);

/// How to open a library, and what must last while that is done or its failure is explained.
struct OpeningScope {
  unsigned mode;  // for Boost.DLL
  std::shared_ptr<void> state{};
};
OpeningScope prepare_to_open(const std::string& path);

/// Why this thread's last attempt to open the library failed, in plain words.
std::string explain_load_failure(const std::string& path, std::error_code error);

}  // namespace aicf::loader::platform
