// What stands behind an AicfPlan.
#pragma once

#include <aicf/aicf.h>

#include <memory>
#include <vector>

#include "core/dispatch/janitor.hpp"
#include "core/dispatch/plan_table.hpp"

/// A plan that the caller owns and gives workspace to. It does not need its context.
struct AicfPlan {
 public:
  AicfPlan(aicf::core::SharedPlan plan, std::shared_ptr<aicf::core::Janitor> janitor)
      : plan_(std::move(plan)), janitor_(std::move(janitor)) {}
  ~AicfPlan();
  AicfPlan(const AicfPlan&) = delete;
  AicfPlan& operator=(const AicfPlan&) = delete;

  [[nodiscard]] const aicf::core::Plan& plan() const { return *plan_; }

  /// Throws INVALID_ARGUMENT if the request or the workspace does not fit the plan.
  void launch(const AicfRequest& request, void* workspace, uint64_t workspace_size) const;

 private:
  void admit(const AicfRequest& request, aicf::core::Addresses& addresses) const;
  void check_workspace(const void* workspace, uint64_t size) const;
  void check_same_problem(const AicfRequest& request) const;

  aicf::core::SharedPlan plan_;
  std::shared_ptr<aicf::core::Janitor> janitor_;
};
