// The commands of `aicf`, each defined in the file of its name.
#pragma once

#include "cli/command.hpp"
#include "core/gate/worker_process.hpp"

namespace aicf::cli {

std::unique_ptr<Command> make_list_command();
std::unique_ptr<Command> make_doctor_command();
std::unique_ptr<Command> make_describe_command();
std::unique_ptr<Command> make_run_command();
std::unique_ptr<Command> make_explain_command();
std::unique_ptr<Command> make_check_command();
std::unique_ptr<Command> make_bench_command();
std::unique_ptr<Command> make_tune_command();
std::unique_ptr<Command> make_cache_show_command();
std::unique_ptr<Command> make_cache_export_command();
std::unique_ptr<Command> make_cache_import_command();
std::unique_ptr<Command> make_cache_clear_command();
std::unique_ptr<Command> make_export_command();
std::unique_ptr<Command> make_new_command();
std::unique_ptr<Command> make_watch_command();
/// The worker that runs its loop.
void serve_watch(core::WorkerChannel& parent);

}  // namespace aicf::cli
