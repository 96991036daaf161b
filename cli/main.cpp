#include "cli/commands.hpp"

namespace {

constexpr const char* kDetails = R"(Examples:
  aicf list
  aicf describe gemm
  aicf run gemm bf16:16x4096 bf16:6144x4096.T bias=bf16:6144
  aicf bench gemm bf16:4096x4096 bf16:4096x4096.T
  aicf new my_gemm --op gemm
  aicf COMMAND --help

Exit codes: 0 success, 1 a failure, 2 no variant fits, 3 bad arguments or files.)";

}  // namespace

int main(int argc, char** argv) {
  using namespace aicf::cli;
  Program program{.name = "aicf",
                  .summary = "Runs, checks, races and tunes kernels that come from plugins.",
                  .details = kDetails,
                  .groups = {{"cache", "Show, export, import or clear the tuning cache"}},
                  .commands = {}};
  for (const auto make :
       {make_list_command, make_describe_command, make_run_command, make_explain_command,
        make_check_command, make_bench_command, make_tune_command, make_cache_show_command,
        make_cache_export_command, make_cache_import_command, make_cache_clear_command,
        make_new_command, make_watch_command}) {
    program.commands.push_back(make());
  }
  return run_program(program, argc, argv);
}
