// Times each plausible tactic of each tensor_core kernel, and cuBLAS, on the GEMMs that standard
// input lists, one a line. It prints the device, and then each line with its microseconds, for
// fit.py. It verifies nothing: that is for `aicf check`.
#include <fmt/core.h>

#include <algorithm>
#include <iostream>
#include <random>

#include "core/api/context.hpp"
#include "formats/problem_spec.hpp"
#include "harness/race/operands.hpp"
#include "harness/race/statistics.hpp"
#include "harness/race/timer.hpp"
#include "label.hpp"
#include "plugins/tensor_core/kernels.hpp"
#include "plugins/tensor_core/tactic.hpp"

namespace aicf::tensor_core {
namespace {

constexpr double kPlausible = 1.45;  // times the model's best estimate
constexpr size_t kMostTactics = 110;
constexpr double kContending = 1.12;  // times the best time
constexpr double kBurstMicroseconds = 250;
constexpr size_t kWorkspaceBytes = size_t{1} << 30;

struct Entrant {
  std::string label;
  double estimate;
  std::function<void(AicfCall&)> launch;
};

std::vector<Entrant> our_entrants(const sdk::Call& call) {
  std::vector<Entrant> entrants;
  for (const Kernel& kernel : all_kernels()) {
    const Shape& shape = kernel.shape;
    if (shape.strategy == Strategy::kMmaSync || !obstacle(shape, call).empty()) continue;
    double handicap = 1;  // so that one kernel's many tactics do not crowd out the others
    for (Choice choice : all_choices(shape, {shape, call}, call.device())) {
      choice.tactic.resident_clusters = kernel.load(choice.tactic);
      const auto launch = [kernel, tactic = choice.tactic](AicfCall& raw) {
        const GemmArguments problem(kernel.shape, sdk::Call(raw));
        repack(sdk::Call(raw), problem);
        kernel.launch(sdk::Call(raw), problem, tactic);
      };
      entrants.push_back({label_of(shape, choice.tactic), choice.microseconds * handicap, launch});
      handicap += 0.02;
    }
  }
  std::ranges::sort(entrants, {}, &Entrant::estimate);
  const double limit = kPlausible * entrants.at(0).estimate;
  std::erase_if(entrants, [&](const Entrant& entrant) { return entrant.estimate > limit; });
  entrants.resize(std::min(entrants.size(), kMostTactics));
  return entrants;
}

/// By falling priority, so the first is the one that would serve.
void add_cublas(std::vector<Entrant>& entrants, const core::Registry& registry,
                const core::Problem& problem) {
  for (const harness::Runner& runner : harness::runners_for(registry, problem)) {
    if (!runner.variant->id().starts_with("cublas/")) continue;
    try {
      const auto prepared = std::make_shared<core::Prepared>(*runner.variant, problem);
      entrants.push_back({"cublas", 0, [prepared](AicfCall& call) {
                            call.workspace_size = prepared->workspace_size();
                            prepared->launch(call);
                          }});
    } catch (const base::Error& error) {
      if (error.status() != AICF_NOT_IMPLEMENTED) throw;
    }
  }
}

/// Medians of shuffled rounds: two for all, and three more for those that contend.
std::vector<double> microseconds_of(const std::vector<Entrant>& entrants,
                                    const harness::Operands& operands, void* workspace) {
  const auto copies = static_cast<int64_t>(operands.data().copies());
  const auto stopwatch =
      harness::make_gpu_stopwatch([&](const harness::Burst& burst, Stream stream) {
        for (int64_t launch = 0; launch < burst.launches; ++launch) {
          AicfCall call = operands.call(static_cast<size_t>(launch % copies));
          call.workspace = workspace;
          call.stream = stream;
          entrants[burst.competitor].launch(call);
        }
      });
  const int64_t launches =
      sdk::round_up(static_cast<int64_t>(kBurstMicroseconds / entrants[0].estimate) + 1, copies);
  std::vector<harness::Burst> bursts;
  bursts.reserve(entrants.size());
  for (size_t i = 0; i < entrants.size(); ++i) bursts.push_back({i, launches});

  std::mt19937 random(std::random_device{}());
  std::vector<std::vector<double>> rounds(entrants.size());
  std::vector<double> medians(entrants.size());
  for (int round = 0; round < 5; ++round) {
    std::ranges::shuffle(bursts, random);
    const std::vector<double> seconds = stopwatch->time(bursts);
    for (size_t i = 0; i < bursts.size(); ++i) {
      const size_t entrant = bursts[i].competitor;
      rounds[entrant].push_back(seconds[i] * 1e6 / static_cast<double>(launches));
      medians[entrant] = harness::median(rounds[entrant]);
    }
    std::erase_if(bursts, [&, best = std::ranges::min(medians)](const harness::Burst& burst) {
      return round > 0 && std::ranges::min(rounds[burst.competitor]) > kContending * best;
    });
  }
  return medians;
}

std::string survey(const core::Registry& registry, const core::Problem& problem, void* workspace) {
  const harness::Operands operands(problem, 0, harness::Operands::copies_past_cache(problem));
  const AicfCall call = operands.call(0);
  std::vector<Entrant> entrants = our_entrants(sdk::Call(call));
  const size_t ours = entrants.size();
  add_cublas(entrants, registry, problem);
  const std::vector<double> times = microseconds_of(entrants, operands, workspace);
  std::string results;
  for (size_t i = 0; i < std::min(ours + 1, entrants.size()); ++i) {
    results += fmt::format("{}={:.4g} ", entrants[i].label, times[i]);
  }
  if (entrants.size() > ours) {
    results += fmt::format("best_cublas={:.4g} ", std::ranges::min(std::span(times).subspan(ours)));
  }
  results.pop_back();
  return results;
}

void survey_input() {
  const core::Context context;
  const auto registry = context.registry();
  const core::Device& device = core::Device::parse("cuda");
  const core::DeviceScope scope(device);
  const auto memory = harness::Memory::of(device.id());
  const auto workspace = memory->allocate(kWorkspaceBytes);
  load_repack();
  const AicfDeviceInfo& info = device.info();
  fmt::print("{}\t{} {} {} {} {}\n", info.name, info.sm_count, info.shared_memory_per_sm,
             info.clock_rate, info.memory_bandwidth, info.l2_size);
  for (std::string line; std::getline(std::cin, line);) {
    const core::Problem problem = registry->problem(formats::parse_sample("gemm", line), device);
    std::cout << line << '\t' << survey(*registry, problem, workspace.get()) << '\n' << std::flush;
  }
}

}  // namespace
}  // namespace aicf::tensor_core

int main() {
  try {
    aicf::tensor_core::survey_input();
  } catch (const std::exception& error) {
    std::cerr << "aicf_gemm_survey: " << error.what() << '\n';
    return 1;
  }
}
