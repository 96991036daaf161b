#include "harness/race/reference_baseline.hpp"

#include <algorithm>
#include <tuple>

#include "harness/data/validator.hpp"
#include "harness/race/operands.hpp"

namespace aicf::harness {

void add_reference_baseline(CaseResult& result, const core::Problem& problem,
                            const TimerOptions& timer) {
  const core::CallFrame frame(problem);
  for (const bool compiled : {false, true}) {
    Message message;
    const AicfCall call = message.attach(frame.call());
    Standing standing{.outcome = Outcome::slower, .rounds = 1};
    const Status status = script_of(problem.op())
                              ->time_reference(&problem.op().descriptor(), &call, compiled,
                                               Operands::copies_past_cache(problem), timer.seconds,
                                               &standing.seconds);
    if (status == AICF_NOT_IMPLEMENTED) continue;  // as for compiling NumPy
    if (status != AICF_OK) standing = {.outcome = Outcome::failed, .reason = message.str()};
    result.variants.push_back(
        {std::string(kReferenceBaseline) + (compiled ? "/compiled" : "/eager"), Side::baseline, 0,
         standing, problem.flops()});
  }
  std::ranges::stable_sort(result.variants, {}, [](const VariantResult& variant) {
    return std::tuple(variant.standing.seconds == 0, variant.standing.seconds);
  });
  const auto best = std::ranges::find(result.variants, Side::baseline, &VariantResult::side);
  if (best == result.variants.end() || best->standing.seconds == 0) return;
  best->standing.outcome = Outcome::won;
  result.baseline_plugin = kReferenceBaseline;
}

}  // namespace aicf::harness
