// What `aicf doctor` finds on this machine.
#pragma once

#include <string>
#include <vector>

#include "cli/command.hpp"
#include "cli/json.hpp"

namespace aicf::cli {

/// Something that is out of service. What a machine without a GPU does not need is no fault.
struct Diagnosis {
  std::string subject;
  std::string message;  ///< the cause, and then the cure
  bool is_fault = true;
};

struct Findings {
  Table table;  ///< what was found, for people
  Json json;    ///< and for programs
  std::vector<Diagnosis> diagnoses;
};

Findings examine(const CommonOptions& common);

}  // namespace aicf::cli
