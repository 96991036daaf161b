// What `aicf bench` shares with `aicf tune` and with the benchmark programs.
#pragma once

#include "cli/session.hpp"
#include "harness/race/bench.hpp"

namespace aicf::cli {

/// --seconds and --seed.
void add_timer_options(std::vector<Option>& options, harness::TimerOptions& timer);

/// Races problems and reports on them. A subclass says which problems.
class Benchmark : public Command {
 public:
  Usage usage() final;
  /// A case that fails does not stop the others.
  Status run(const CommonOptions& common) final;

 private:
  /// Without the options that every benchmark has.
  virtual Usage own_usage() = 0;
  /// At least one.
  virtual std::vector<Case> make_cases(const core::Registry& registry,
                                       const core::Device& device) = 0;

  harness::BenchOptions options_;
  std::string html_file_;
  bool all_ = false;
};

/// The whole `main` of a program that is one benchmark, whose usage has no name.
int run_benchmark(const std::string& name, std::unique_ptr<Benchmark> benchmark, int argc,
                  char** argv);

}  // namespace aicf::cli
