// Source files that are plugins. A bundled library reads each, and stands in for it.
#pragma once

#include <atomic>
#include <string>

namespace aicf::loader {

/// Going by its suffix. Discovery looks for none of these.
bool is_source_file(const std::string& path);
/// The library that reads it. Throws INVALID_ARGUMENT if this install lacks that.
std::string reader_of(const std::string& source);
/// The file's own name as far as a plugin's allows, with its suffix if a bundled plugin has it.
std::string plugin_name_of(const std::string& source);

/// Set by the checker while it tries its hundreds of cases, which cannot each have code compiled
/// for them, or a reference that takes long.
std::atomic<bool>& is_sweeping();

}  // namespace aicf::loader
