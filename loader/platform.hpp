// All that the loader needs from the operating system beyond Boost.DLL and <filesystem>.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>

namespace aicf::loader::platform {

extern const std::string_view kLibrarySuffix;
extern const std::string_view kProgramSuffix;
/// Between the folders of AICF_PLUGIN_PATH.
extern const char kPathListSeparator;

/// Empty if it is not set.
std::string environment_variable(const char* name);

/// The folder for all of the user's caches; empty if the user has no home.
std::string user_cache_folder();

/// The program or library in which `address` lies; empty if it is in none.
std::string module_containing(const void* address);

bool is_writable_by_everyone(const std::string& path);

/// Whether some process has a file open for writing. False where that cannot be known.
bool is_open_for_writing(const std::string& path);

/// Moves when a path comes to name another file, or that file's permissions change.
uint64_t metadata_mark(const std::string& path);

/// Makes a new folder that only this user can enter. False, leaving nothing, if that fails or
/// libraries cannot be loaded from it.
bool make_private_code_folder(const std::string& path);

/// Throws unless the file is a whole library for this processor that mentions `symbol`. The system
/// would map a truncated one and crash, and would run the constructors of any library at all.
void vet_library(const std::string& path, std::string_view symbol);

/// Changes a vetted copy of a library, so that it seeks its dependencies as it would in `folder`.
void pin_origin(const std::string& copy, const std::string& folder);

/// Why this thread's last attempt to open the library failed, in plain words.
std::string explain_load_failure(const std::string& path);

}  // namespace aicf::loader::platform
