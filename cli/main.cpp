#include <aicf/base/error.hpp>

#include "cli/commands.hpp"
#include "cli/terminal.hpp"
#include "harness/check/protocol.hpp"
#include "harness/data/op_work.hpp"
#include "harness/gate/child.hpp"
#include "harness/race/race_child.hpp"

namespace {

constexpr const char* kDetails = R"(Examples:
  aicf list
  aicf describe gemm
  aicf run gemm bf16:16x4096 bf16:6144x4096.T bias=bf16:6144
  aicf bench gemm bf16:4096x4096 bf16:4096x4096.T
  aicf new my_gemm --op gemm
  aicf COMMAND --help

Exit codes: 0 success, 1 a failure, 2 no variant fits, 3 bad arguments or files.)";

/// The whole life of a child process of core/gate/worker_process.hpp.
int run_worker(std::string_view role) try {
  using namespace aicf;
  constexpr std::array<void (*)(core::WorkerChannel&), 4> kServers{
      harness::serve_check, harness::serve_gate, harness::serve_races, cli::serve_watch};
  const auto& names = core::kWorkerRoleNames;
  const auto index = static_cast<size_t>(std::ranges::find(names, role) - names.begin());
  if (index == names.size()) throw base::invalid("--worker is for aicf's own use");
  core::WorkerChannel parent;
  harness::report_op_work_to(parent);
  kServers[index](parent);
  return AICF_OK;
} catch (const std::exception& error) {
  aicf::cli::warn(error.what());
  return AICF_ERROR;
}

}  // namespace

int main(int argc, char** argv) {
  using namespace aicf::cli;
  if (argc == 3 && argv[1] == aicf::core::kWorkerOption) return run_worker(argv[2]);
  Program program{.name = "aicf",
                  .summary = "Runs, checks, races and tunes kernels that come from plugins.",
                  .details = kDetails,
                  .groups = {{"cache", "Show, export, import or clear the tuning cache"}},
                  .commands = {}};
  for (const auto make :
       {make_list_command, make_describe_command, make_run_command, make_explain_command,
        make_check_command, make_bench_command, make_tune_command, make_cache_show_command,
        make_cache_export_command, make_cache_import_command, make_cache_clear_command,
        make_export_command, make_new_command, make_watch_command, make_doctor_command}) {
    program.commands.push_back(make());
  }
  return run_program(program, argc, argv);
}
