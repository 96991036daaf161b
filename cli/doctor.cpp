#include <fmt/core.h>

#include <algorithm>

#include "cli/commands.hpp"
#include "cli/examination.hpp"
#include "core/model/device.hpp"

namespace aicf::cli {
namespace {

size_t count_faults(const Findings& findings) {
  return std::ranges::count_if(findings.diagnoses, &Diagnosis::is_fault);
}

Json to_json(const Findings& findings) {
  Json json{
      {"ok", count_faults(findings) == 0}, {"problems", Json::array()}, {"notes", Json::array()}};
  for (const auto& [subject, message, is_fault] : findings.diagnoses) {
    json[is_fault ? "problems" : "notes"].push_back({{"subject", subject}, {"message", message}});
  }
  json.update(findings.json);
  return json;
}

void print(const Findings& findings) {
  findings.table.print();
  print_line();
  for (const bool faults : {false, true}) {
    for (const auto& [subject, message, is_fault] : findings.diagnoses) {
      if (is_fault != faults) continue;
      print_line(fmt::format("{}: {}: {}", faults ? "problem" : "note", subject, message));
    }
  }
  const size_t faults = count_faults(findings);
  print_line(faults == 0 ? "no problems" : counted(faults, "problem"));
}

class DoctorCommand : public Command {
 public:
  Usage usage() override {
    return {
        "doctor",
        "Show what was found on this machine, what is out of service, and the cure",
        {},
        R"(It exits with 1 if there is a problem. Having no GPU is none, unless --device names one.

Examples:
  aicf doctor
  aicf doctor --device cuda --json)"};
  }

  Status run(const CommonOptions& common) override {
    if (!common.device.empty() && !common.device.starts_with("cuda")) {
      core::Device::parse(common.device);
    }
    const Findings findings = examine(common);
    common.json ? print_json(to_json(findings)) : print(findings);
    return count_faults(findings) == 0 ? AICF_OK : AICF_ERROR;
  }
};

}  // namespace

std::unique_ptr<Command> make_doctor_command() { return std::make_unique<DoctorCommand>(); }

}  // namespace aicf::cli
