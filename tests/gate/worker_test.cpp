// The protocol with workers. A shell script stands in for the worker where it is to misbehave.
#include "core/gate/worker_process.hpp"
#include "support/messages.hpp"

namespace aicf::test {
namespace {

using core::WorkerProcess;
using core::WorkerRole;

void ignore(std::string_view /*topic*/, core::Fields /*fields*/) {}

TEST_CASE("a worker's error reaches the parent with its status, and the worker lives on") {
  WorkerProcess worker(WorkerRole::kGate);
  const auto ask = [&] { static_cast<void>(worker.ask("\taicf-gate-0", {}, ignore)); };
  CHECK(refusal_of(ask) == Mentions{"not of the same version"});
  CHECK(worker.is_running());
}

#ifndef _WIN32
WorkerProcess shell(const std::string& script) {
  return WorkerProcess(WorkerRole::kCheck, {{"/bin/sh", "-c", "IFS= read -r request; " + script}});
}

TEST_CASE("any bytes get to a worker and back, and what is no message is ignored") {
  WorkerProcess worker = shell(R"(echo banner; printf '\techo%s\n\tdone\n' "$request")");
  const std::string text = "tab\t, line\n, \\n and \xff" + std::string(100000, 'x');
  std::vector<std::string> heard;
  const auto hear = [&](std::string_view, core::Fields fields) { heard.push_back(fields.text()); };
  CHECK(!worker.ask(core::fields_of({text}), {}, hear));
  CHECK(heard == std::vector<std::string>{text});
  CHECK(!worker.await_exit({}));
}

TEST_CASE("a worker's death is put down to its last step, unless it was ended from outside") {
  const auto death_by = [](const std::string& ending, double silence = 60) {
    return shell(R"(printf '\tstep\tinit\n\tstep\tlaunch\t7\n\talive\n'; )" + ending)
        .ask("", {.silence = silence}, ignore)
        .value();
  };
  CHECK(death_by("exit 0").describe() == "launch ended the process with exit code 0");
  CHECK(death_by("exit 0").details == "\t7");
  CHECK(death_by("kill -USR1 $$").is_fault_of_step());
  CHECK(!death_by("kill -9 $$").is_fault_of_step());
  CHECK(!death_by(R"(printf '\tidle\n'; kill -USR1 $$)").is_fault_of_step());
  CHECK(death_by("exec sleep 60 >&- <&-", 0.5).how() == "did not finish within 0.5 s");
}

TEST_CASE("a worker that dies after its answer has not ended well") {
  WorkerProcess worker = shell(R"(printf '\tstep\tunloading\n\tdone\n'; exit 3)");
  CHECK(!worker.ask("", {}, ignore));
  CHECK(worker.await_exit({}).value().describe() == "unloading ended the process with exit code 3");
}
#endif

}  // namespace
}  // namespace aicf::test
