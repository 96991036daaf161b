// All that the loader needs from the operating system beyond Boost.DLL and <filesystem>.
#pragma once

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

/// Throws unless the file is a whole library for this processor that mentions `symbol`. The system
/// would map a truncated one and crash, and would run the constructors of any library at all.
void vet_library(const std::string& path, std::string_view symbol);

/// Why this thread's last attempt to open the library failed, in plain words.
std::string explain_load_failure(const std::string& path);

}  // namespace aicf::loader::platform
