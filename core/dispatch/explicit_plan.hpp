// What stands behind an AicfPlan.
#pragma once

#include <aicf/aicf.h>

#include <array>
#include <atomic>
#include <memory>

#include "core/dispatch/plan_table.hpp"
#include "core/dispatch/ready_call.hpp"
#include "core/dispatch/reclaimer.hpp"

/// A plan that the caller owns and gives workspace to. It does not need its context.
struct AicfPlan {
 public:
  AicfPlan(aicf::core::SharedPlan plan, std::shared_ptr<aicf::core::Reclaimer> reclaimer);
  ~AicfPlan();
  AicfPlan(const AicfPlan&) = delete;
  AicfPlan& operator=(const AicfPlan&) = delete;

  [[nodiscard]] const aicf::core::DispatchPlan& plan() const { return *plan_; }

  /// Throws INVALID_ARGUMENT if the request or the workspace does not fit the plan.
  void launch(const AicfRequest& request, void* workspace, uint64_t workspace_size) const;

 private:
  using ReadyCall = aicf::core::ReadyCall;

  /// Each thread that is launching the plan takes one. If all are taken, it makes its own call.
  struct Seat {
    std::atomic<bool> taken = false;
    std::unique_ptr<ReadyCall> call;
  };
  struct StandUp {
    void operator()(Seat* seat) const { seat->taken.store(false, std::memory_order_release); }
  };

  void launch(ReadyCall& call, const AicfRequest& request, void* workspace,
              uint64_t workspace_size) const;
  void take_by_key(ReadyCall& call, const AicfRequest& request) const;
  void launch_with_care(ReadyCall& call, aicf::Stream stream, void* workspace,
                        uint64_t workspace_size) const;
  [[nodiscard]] aicf::core::SharedPlan plan_for_partition(aicf::core::Problem problem) const;
  void check_workspace(const void* workspace, uint64_t size) const;
  void check_same_problem(const AicfRequest& request) const;

  mutable std::array<Seat, 16> seats_;
  aicf::core::SharedPlan plan_;
  std::shared_ptr<aicf::core::Reclaimer> reclaimer_;
};
