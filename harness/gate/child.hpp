// The child's side of the core's gate. core/gate/request.hpp says what it is asked.
#pragma once

#include <string>

#include "core/gate/request.hpp"
#include "harness/check/check.hpp"

namespace aicf::harness {

/// The whole life of `aicf check --gate REQUEST`.
[[noreturn]] void run_gate_child(const std::string& text);

/// What the host gives the plugin of that name.
loader::HostSettings settings_of(const core::GateRequest& request, std::string_view plugin);
/// For checking as that host asks.
CheckOptions options_of(const core::GateRequest& request);

/// Takes a library through its whole life.
core::GateVerdict try_opening(const core::GateRequest& request,
                              const platform::LineToParent& parent);
/// Verifies problems until the parent lets go.
void serve_verifications(const core::GateRequest& request, const platform::LineToParent& parent);

}  // namespace aicf::harness
