#include "harness/check/streams.hpp"

#include <aicf/base/error.hpp>
#include <algorithm>
#include <array>
#include <chrono>
#include <future>

namespace aicf::harness {
namespace {

constexpr int kRelaxedMode = 2;    // CU_STREAM_CAPTURE_MODE_RELAXED
constexpr int kAllocateNode = 10;  // CU_GRAPH_NODE_TYPE_MEM_ALLOC
constexpr int kFreeNode = 11;      // CU_GRAPH_NODE_TYPE_MEM_FREE
/// Out of memory, not initialised, device unavailable, and uncorrectable ECC and NVLink errors.
constexpr std::array<platform::cuda::Result, 5> kResultsOfMachine{2, 3, 46, 214, 220};

/// Holds a stream back until it is opened, or for two seconds at most.
class StreamBlocker {
 public:
  explicit StreamBlocker(Stream stream) : stream_(stream) {
    platform::cuda::call("cuLaunchHostFunc", stream, &StreamBlocker::hold,
                         static_cast<void*>(this));
  }
  StreamBlocker(const StreamBlocker&) = delete;
  StreamBlocker& operator=(const StreamBlocker&) = delete;
  ~StreamBlocker() {
    open_.set_value();
    platform::cuda::try_call("cuStreamSynchronize", stream_);
  }

  [[nodiscard]] bool gave_way() const { return gave_way_; }

 private:
  static void hold(void* self) {
    auto& blocker = *static_cast<StreamBlocker*>(self);
    blocker.gave_way_ =
        blocker.opened_.wait_for(std::chrono::seconds(2)) == std::future_status::timeout;
  }

  Stream stream_;
  std::promise<void> open_;
  std::future<void> opened_ = open_.get_future();
  std::atomic<bool> gave_way_ = false;
};

bool allocates(const platform::cuda::Graph& graph) {
  size_t count = graph.node_count();
  std::vector<platform::cuda::Handle> nodes(count);
  platform::cuda::call("cuGraphGetNodes", graph.get(), nodes.data(), &count);
  return std::ranges::any_of(nodes, [](platform::cuda::Handle node) {
    int type = 0;
    platform::cuda::call("cuGraphNodeGetType", node, &type);
    return type == kAllocateNode || type == kFreeNode;
  });
}

/// The graph, or else why there is none.
std::optional<platform::cuda::Graph> capture(Rig& rig, const std::function<void()>& enqueue,
                                             std::string& failure) {
  try {
    return platform::cuda::Graph(rig.stream(), enqueue);
  } catch (const std::runtime_error& error) {
    failure = error.what();
    return std::nullopt;
  }
}

Finding explain_failed_capture(Lab& lab, const State& state, const Exercise& exercise,
                               const std::string& failure) {
  Rig& rig = lab.rig();
  // The relaxed mode differs only in allowing calls that no stream orders.
  std::string ignored;
  const auto relaxed_launch = [&] {
    const platform::cuda::RelaxedCapture relaxed;
    state.launch(rig.call());
  };
  if (capture(rig, relaxed_launch, ignored)) {
    return {Rule::allocates, "launch allocates or frees memory, which breaks graph capture"};
  }
  state.run(rig, exercise);  // throws if it fails outside a capture too
  if (auto finding = check_for_waiting(lab, state, exercise)) return *finding;
  return error_finding(Rule::capture, "launch fails inside graph capture: " + failure);
}

Finding other_stream() {
  return {Rule::stream, "launch puts work on another stream than the one that it is given"};
}

}  // namespace

bool disturbs_capture(Stream stream, const std::function<void()>& work) {
  const auto end_capture = [stream] {
    platform::cuda::Handle graph = nullptr;
    const bool sound =
        platform::cuda::try_call("cuStreamEndCapture", stream, &graph) == platform::cuda::kSuccess;
    if (graph != nullptr) platform::cuda::try_call("cuGraphDestroy", graph);
    return sound;
  };
  platform::cuda::call("cuStreamBeginCapture_v2", stream, kRelaxedMode);
  try {
    work();
  } catch (...) {
    if (end_capture()) throw;
    return true;
  }
  return !end_capture();
}

Replay replay_launch(Lab& lab, const State& state, const Exercise& exercise, const Fill& fill) {
  Rig& rig = lab.rig();
  lab.subject().announce("launch");
  rig.load(exercise.data(), fill);
  rig.wait();
  std::string failure;
  const std::optional<platform::cuda::Graph> graph =
      capture(rig, [&] { state.launch(rig.call()); }, failure);
  if (!graph) return {.finding = explain_failed_capture(lab, state, exercise, failure)};
  platform::cuda::synchronize_device();
  if (graph->node_count() == 0) {
    return exercise.is_untouched(rig.read()) ? Replay{.snapshot = rig.read()}
                                             : Replay{.finding = other_stream()};
  }
  if (allocates(*graph)) {
    return {.finding = Finding{Rule::allocates, "launch allocates or frees memory on its stream"}};
  }
  rig.fill(fill);
  graph->launch(rig.stream());
  return {.snapshot = rig.read()};
}

Finding explain_wrong_replay(Lab& lab, const State& state, const Exercise& exercise) {
  Rig& rig = lab.rig();
  rig.load(exercise.data());
  rig.wait();
  const platform::cuda::Graph unused(rig.stream(), [&] { state.launch(rig.call()); });
  platform::cuda::synchronize_device();
  if (!exercise.is_untouched(rig.read())) return other_stream();
  return {Rule::capture,
          "a captured launch replays wrongly, though a plain one is right: some of its work is on "
          "another stream, or refers to host memory that is gone"};
}

std::optional<Finding> check_for_waiting(Lab& lab, const State& state, const Exercise& exercise) {
  Rig& rig = lab.rig();
  lab.subject().announce("launch");
  rig.load(exercise.data());
  const StreamBlocker blocker(rig.stream());
  state.launch(rig.call());
  if (!blocker.gave_way()) return std::nullopt;
  return Finding{Rule::synchronises, "launch waits for earlier work, where it must only enqueue"};
}

std::string gpu_fault() {
  const platform::cuda::Result result = platform::cuda::try_call("cuCtxSynchronize");
  if (std::ranges::count(kResultsOfMachine, result) != 0) {
    platform::cuda::check(result, "waiting for the GPU");
  }
  return result == platform::cuda::kSuccess ? "" : platform::cuda::describe(result);
}

}  // namespace aicf::harness
