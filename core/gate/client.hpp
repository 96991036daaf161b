// Asks the gate's worker for verdicts, and tells a plugin's faults from the machine's. A verdict
// from here has an outcome, and of its key only what the worker learnt. When `cancelled` says so,
// the worker is killed and the verdict is undecided.
#pragma once

#include <functional>
#include <vector>

#include "core/gate/request.hpp"
#include "core/gate/worker_process.hpp"

namespace aicf::core {

using Cancelled = std::function<bool()>;

WorkerProcess make_gate_worker();

GateVerdict open_in_worker(const GateRequest& request, const Cancelled& cancelled);

/// At most one verdict for each variant of the request. It stops at one that `settles` the matter.
/// If the worker does not get through, the only one is undecided and has no name.
std::vector<GateVerdict> check_in_worker(const GateRequest& request, const Cancelled& cancelled,
                                         const std::function<bool(const GateVerdict&)>& settles);

/// Passes once a fresh worker has started the plugin, and is ready for `verify_in_worker`.
GateVerdict start_verifier(WorkerProcess& worker, GateRequest request, const Cancelled& cancelled);
/// If the variant fails, the worker ends. The failure is yet to be confirmed.
GateVerdict verify_in_worker(WorkerProcess& worker, const GateRequest& request, double seconds,
                             const Cancelled& cancelled);

/// Makes a failure undecided unless a worker without the plugin has room and time on the device.
void confirm_failure(GateVerdict& verdict, const GateRequest& request, const Cancelled& cancelled);

}  // namespace aicf::core
