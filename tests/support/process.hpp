// What this process holds, as the system sees it.
#pragma once

#include <cstdint>
#include <string>

namespace aicf::test {

/// How many loaded libraries have this in their path.
int64_t count_mapped(const std::string& part);

int64_t count_mappings();
/// Descriptors or handles.
int64_t count_open_files();
int64_t heap_bytes();

}  // namespace aicf::test
