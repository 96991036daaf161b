#include "platform/cuda/capture.hpp"

#include <aicf/base/error.hpp>
#include <memory>
#include <unordered_set>

#include "platform/process.hpp"

namespace aicf::platform::cuda {
namespace {

void run_and_delete(void* function) noexcept {
  if (is_exiting()) return abandon(function);
  const std::unique_ptr<std::function<void()>> owned(static_cast<std::function<void()>*>(function));
  (*owned)();
}

/// From CUDA 12.3 an edge may carry data, and the older queries refuse a graph that has some.
bool edges_have_data() { return find_symbol("cuGraphNodeGetDependencies_v2") != nullptr; }

std::vector<Handle> dependencies_of(Handle node) {
  size_t count = 0;
  const auto ask = [&](Handle* nodes, uint64_t* edges) {
    edges_have_data() ? call("cuGraphNodeGetDependencies_v2", node, nodes, edges, &count)
                      : call("cuGraphNodeGetDependencies", node, nodes, &count);
  };
  ask(nullptr, nullptr);
  std::vector<Handle> nodes(count);
  std::vector<uint64_t> edges(count);  // each a CUgraphEdgeData
  if (count != 0) ask(nodes.data(), edges.data());
  return nodes;
}

}  // namespace

Capture::Capture(Stream stream) {
  constexpr int kActive = 1;
  int status = 0;
  const Handle* nodes = nullptr;
  const void* edges = nullptr;
  size_t count = 0;
  if (edges_have_data()) {
    call("cuStreamGetCaptureInfo_v3", stream, &status, &id_, &graph_, &nodes, &edges, &count);
  } else {
    call("cuStreamGetCaptureInfo_v2", stream, &status, &id_, &graph_, &nodes, &count);
  }
  if (status != kActive) {
    throw base::Error(AICF_ERROR, "an earlier error has invalidated the stream's capture");
  }
  dependencies_.assign(nodes, nodes + count);
}

// Breadth first, since those nodes are most often only a few steps back.
bool Capture::comes_after(const std::vector<Handle>& nodes) const {
  std::unordered_set<Handle> missing(nodes.begin(), nodes.end());
  std::unordered_set<Handle> seen(dependencies_.begin(), dependencies_.end());
  std::vector<Handle> queue = dependencies_;
  for (size_t i = 0; i < queue.size(); ++i) {
    missing.erase(queue[i]);
    if (missing.empty()) break;
    for (Handle earlier : dependencies_of(queue[i])) {
      if (seen.insert(earlier).second) queue.push_back(earlier);
    }
  }
  return missing.empty();
}

void Capture::when_destroyed(std::function<void()> function) const {
  constexpr unsigned kNoDestructorSync = 1;
  constexpr unsigned kMoveReference = 1;
  auto owned = std::make_unique<std::function<void()>>(std::move(function));
  Handle object = nullptr;
  call("cuUserObjectCreate", &object, owned.get(), &run_and_delete, 1U, kNoDestructorSync);
  [[maybe_unused]] const void* now_the_objects = owned.release();

  const Result result = try_call("cuGraphRetainUserObject", graph_, object, 1U, kMoveReference);
  if (result != kSuccess) try_call("cuUserObjectRelease", object, 1U);
  check(result, "tying a plan to the graph");
}

}  // namespace aicf::platform::cuda
