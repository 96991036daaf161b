// Workload files: lists of problems, in TOML.
#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "formats/problem_spec.hpp"

namespace aicf::formats {

constexpr uint64_t kMaxWorkloadBytes = 32 << 20;

struct WorkloadCase {
  ProblemSpec problem;
  std::string name{};   // optional, for reports
  int64_t count = 1;    // how often a program made this call
  std::string where{};  // "FILE:LINE" of a case that was read, to put in front of errors about it
};

/// Throws INVALID_ARGUMENT with the file and line. Paths of .npy files start at the file's folder.
/// A file may hold no cases.
std::vector<WorkloadCase> read_workload(const std::string& path);
std::vector<WorkloadCase> parse_workload(std::string_view text, const std::string& path);

std::string format_workload(std::span<const WorkloadCase> cases);
/// One table, which may be appended to a workload that `format_workload` wrote.
std::string format_case(const WorkloadCase& entry);

/// Adds the counts of problems that `into` already has, and appends the others.
void merge_workload(std::vector<WorkloadCase>& into, std::span<const WorkloadCase> cases);

}  // namespace aicf::formats
