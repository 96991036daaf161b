// The rules for GPU variants: `launch` only enqueues, on the stream that it is given.
#pragma once

#include <functional>
#include <optional>

#include "harness/check/lab.hpp"

namespace aicf::harness {

/// Runs `work` while `stream` is being captured in the relaxed mode, in which a host may prepare.
bool disturbs_capture(Stream stream, const std::function<void()>& work);

struct Replay {
  std::optional<Snapshot> snapshot{};
  std::optional<Finding> finding{};  ///< in place of the snapshot
};

/// Captures a launch in a graph and replays it. Work that escaped the capture is lost.
Replay replay_launch(Lab& lab, const State& state, const Exercise& exercise, const Fill& fill);

/// Why a replay gave wrong values where a plain launch gives right ones.
Finding explain_wrong_replay(Lab& lab, const State& state, const Exercise& exercise);

/// Launches behind work that is held back, and reports a launch that waits for it.
std::optional<Finding> check_for_waiting(Lab& lab, const State& state, const Exercise& exercise);

/// Why this process can no longer use the GPU; empty if it can. Throws base::Error if that lies
/// with the machine, and not with a kernel.
std::string gpu_fault();

}  // namespace aicf::harness
