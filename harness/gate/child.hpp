// The worker's side of the core's gate. core/gate/request.hpp says what it is asked.
#pragma once

#include <functional>

#include "core/gate/request.hpp"
#include "core/gate/worker_process.hpp"
#include "harness/check/check.hpp"

namespace aicf::harness {

/// The whole life of the gate's worker.
[[noreturn]] void serve_gate(core::WorkerChannel& parent);

void send_verdict(core::WorkerChannel& parent, const core::GateVerdict& verdict);

/// What the host gives the plugin of that name.
loader::HostSettings settings_of(const core::GateRequest& request, std::string_view plugin);
/// For checking as that host asks.
CheckOptions options_of(const core::GateRequest& request);

/// Takes a library through its whole life.
core::GateVerdict try_opening(const core::GateRequest& request, core::WorkerChannel& parent);

using Verify = std::function<core::GateVerdict(const core::GateRequest&)>;
/// Starts the request's plugin, and returns what verifies its variants.
Verify make_verifier(const core::GateRequest& request, core::WorkerChannel& parent);

}  // namespace aicf::harness
