// The slow path: from a request that no plan fits to a new plan.
#pragma once

#include <memory>
#include <set>
#include <string>
#include <string_view>

#include "core/dispatch/plan_table.hpp"
#include "core/dispatch/reclaimer.hpp"
#include "core/model/log.hpp"
#include "core/model/registry.hpp"
#include "core/select/selection.hpp"
#include "core/store/recorder.hpp"

namespace aicf::core {

class Planner {
 public:
  /// `recorder` may be null.
  Planner(const SelectionPolicy& policy, Log log, std::shared_ptr<Reclaimer> reclaimer,
          Recorder* recorder)
      : policy_(policy),
        log_(std::move(log)),
        reclaimer_(std::move(reclaimer)),
        recorder_(recorder) {}

  enum class Data { kReal, kStandIns };

  /// Validates, selects and prepares. Throws with the reason why each candidate cannot serve.
  SharedPlan make_plan(const Registry& registry, const AicfRequest& request, const CallKey& key,
                       Data data);

  /// A new plan with the same key. The registry must have the same op.
  SharedPlan remake(const Registry& registry, const DispatchPlan& plan);

  /// The same for the plan's problem on a partition of its GPU.
  SharedPlan remake(const Registry& registry, const DispatchPlan& plan, Problem problem);

  /// Whether a plan's problem would now get another op, variant or instance of its plugin.
  [[nodiscard]] bool would_change(const Registry& registry, const DispatchPlan& plan) const;

  /// Whether a plan's variant has been barred since it was chosen.
  [[nodiscard]] bool is_barred(const Registry& registry, const DispatchPlan& plan) const;

  /// So that a new build which fails to prepare gets a warning of its own.
  void forget_failures();

  [[nodiscard]] const Counters& counters() const { return *counters_; }

 private:
  SharedPlan plan_for(const Registry& registry, Problem problem, MemoryCheck check_memory,
                      std::string_view forced, std::span<const uint64_t> key, uint64_t hash);
  void report(const Problem& problem, const Selection& selection);
  [[nodiscard]] bool is_first_failure(const std::string& variant_id);

  SelectionPolicy policy_;
  Log log_;
  std::shared_ptr<Reclaimer> reclaimer_;
  Recorder* recorder_;
  std::shared_ptr<Counters> counters_ = std::make_shared<Counters>();
  platform::Mutex mutex_;
  std::set<std::string> failed_variants_;
};

/// When the last owner lets go, the plan's state is released off the call path, and after its work.
SharedPlan share(std::unique_ptr<DispatchPlan> plan, std::shared_ptr<Reclaimer> reclaimer);

/// "" if the request forces none.
inline std::string_view forced_variant(const AicfRequest& request) {
  return request.variant != nullptr ? request.variant : std::string_view();
}

}  // namespace aicf::core
