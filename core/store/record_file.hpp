// The workload file that recording adds to, which any number of processes and runs can share.
#pragma once

#include <cstddef>
#include <span>
#include <string>

#include "formats/workload.hpp"
#include "platform/locked_file.hpp"

namespace aicf::core {

// Both throw, and leave the file as it is, if it holds anything that a person wrote.

/// Appends the problem as a case without a count, unless the file is seen to have it. It waits for
/// no lock, and its cost does not grow with the file.
void note_in_record(const std::string& path, const formats::ProblemSpec& problem);

/// Rewrites the locked file with these calls added, and with each problem once. False if some
/// were left out to keep it to `most_problems`.
bool add_to_record(platform::LockedFile& file, const std::string& path,
                   std::span<const formats::WorkloadCase> calls, size_t most_problems);

}  // namespace aicf::core
