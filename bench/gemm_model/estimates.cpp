// The plugin's cost model as fit.py calls it: on the problems of a survey, with trial constants.
#include <deque>

#include "core/api/context.hpp"
#include "formats/problem_spec.hpp"
#include "label.hpp"
#include "plugins/tensor_core/cost_model.hpp"
#include "plugins/tensor_core/kernels.hpp"
#include "plugins/tensor_core/tactic.hpp"

namespace aicf::tensor_core {
namespace {

struct Entrant {
  Shape shape;
  Tactic tactic;
  const GemmArguments* problem;
};

struct Case {
  AicfDeviceInfo device;
  std::deque<GemmArguments> views;
  std::vector<Entrant> entrants;
  std::string labels;
};

std::deque<Case> cases;

}  // namespace

extern "C" int size_of_costs() { return sizeof(Costs); }

/// Returns the labels of all that can run the GEMM, between spaces. Cases count from 0.
extern "C" const char* add_case(const char* operands, int64_t sms, int64_t shared_bytes,
                                int64_t clock_rate, int64_t memory_bandwidth, int64_t l2_size) {
  static const core::Context context({.parsed_manifest = loader::Manifest{.bundled = false}});
  const core::Problem problem = context.registry()->problem(formats::parse_sample("gemm", operands),
                                                            core::Device::described(90));
  const core::CallFrame frame(problem);
  const sdk::Call call(frame.call());
  Case& added = cases.emplace_back();
  added.device = call.device();
  added.device.sm_count = sms;
  added.device.shared_memory_per_sm = shared_bytes;
  added.device.clock_rate = clock_rate;
  added.device.memory_bandwidth = memory_bandwidth;
  added.device.l2_size = l2_size;
  for (const Kernel& kernel : all_kernels()) {
    const Shape& shape = kernel.shape;
    if (shape.strategy == Strategy::kMmaSync || !obstacle(shape, call).empty()) continue;
    const GemmArguments& view = added.views.emplace_back(shape, call);
    for (const Choice& choice : all_choices(shape, view, added.device)) {
      added.entrants.push_back({shape, choice.tactic, &view});
      added.labels += label_of(shape, choice.tactic) + ' ';
    }
  }
  added.labels += "cublas";
  return added.labels.c_str();
}

/// Writes the microseconds for `count` of a case's labels, given by their places.
extern "C" void estimate(const Costs* costs, size_t index, const int64_t* places, size_t count,
                         double* microseconds) {
  const Case& chosen = cases.at(index);
  for (size_t i = 0; i < count; ++i) {
    if (places[i] == std::ssize(chosen.entrants)) {
      microseconds[i] = vendor_microseconds(chosen.views.front().gemm, chosen.device, *costs);
    } else {
      const auto& [shape, tactic, problem] = chosen.entrants.at(static_cast<size_t>(places[i]));
      microseconds[i] = estimate_microseconds(shape, *problem, tactic, chosen.device, *costs);
    }
  }
}

}  // namespace aicf::tensor_core
