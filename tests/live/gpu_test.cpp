// Swaps while kernels of the old build are queued, running or captured.
#include <deque>
#include <future>

#include "core/model/device.hpp"
#include "platform/cuda/objects.hpp"
#include "rig.hpp"
#include "support/events.hpp"

namespace aicf::test {
namespace {

constexpr int64_t kLength = 1024;

const core::Device& gpu() { return core::Device::parse("cuda"); }

/// A stream, with an input of negative values and room for many results.
class Queue {
 public:
  static constexpr int kDepth = 16;

  explicit Queue(const Context& context, float first = -1) : context_(&context) {
    std::vector<float> values(kLength, -1);
    values[0] = first;
    platform::cuda::copy(x_.data(), values.data(), x_.size(), stream());
  }

  [[nodiscard]] Stream stream() const { return stream_.get(); }

  void enqueue(int slot = 0) const {
    platform::cuda::fill_async(out_.data() + slot * x_.size(), 0x7F, x_.size(), stream());
    context_->run("relu", {Tensor(x_.data(), AICF_F32, {kLength}, aicf::cuda())},
                  {Tensor(out_.data() + slot * x_.size(), AICF_F32, {kLength}, aicf::cuda())},
                  {.stream = stream()});
  }

  /// Waits for the stream, and gives the build that wrote a slot.
  [[nodiscard]] std::string result(int slot = 0) const {
    std::vector<float> values(kLength);
    platform::cuda::copy(values.data(), out_.data() + slot * x_.size(), x_.size(), stream());
    return build_that_gave(std::span(values).subspan(1));
  }

  /// Fills the stream with calls, and gives the build of the first, unless one is of neither.
  [[nodiscard]] std::string burst() const try {
    const core::DeviceScope scope(gpu());
    for (int slot = 0; slot < kDepth; ++slot) enqueue(slot);
    for (int slot = 1; slot < kDepth; ++slot) {
      if (result(slot) == "neither") return "neither";
    }
    return result();
  } catch (const std::exception& error) {
    return error.what();
  }

 private:
  const Context* context_;
  platform::cuda::OwnedStream stream_;
  platform::cuda::Memory x_{kLength * sizeof(float)};
  platform::cuda::Memory out_{kDepth * kLength * sizeof(float)};
};

bool comes_to_have_builds(int count) {
  return eventually(
      [&] { return aicf_free_unused(nullptr) == AICF_OK && Usage::now().builds == count; });
}

TEST_CASE("400 swaps with work in flight on four streams, and a graph from before them") {
  const core::DeviceScope scope(gpu());
  LiveRig rig("gpu_plus");
  rig.keeps_messages = false;
  rig.start();
  const Queue captured(*rig.context);
  std::optional<platform::cuda::Graph> graph(std::in_place, captured.stream(),
                                             [&] { captured.enqueue(); });

  std::deque<Queue> queues;
  for (int i = 0; i < 4; ++i) queues.emplace_back(*rig.context);
  Load load(4, "plus", [&](int thread) { return queues[thread].burst(); });
  const std::string builds[] = {"plus", "minus"};
  const std::string files[] = {build_file("gpu_plus"), build_file("gpu_minus")};
  Usage early{};
  uint64_t free_early = 0;
  for (int swap = 1; swap <= 400; ++swap) {
    graph->launch(captured.stream());
    load.swap_to(builds[swap % 2], [&] {
      rig.overwrite(files[swap % 2]);
      REQUIRE(rig.try_reload() == "");
    });
    REQUIRE(captured.result() == "plus");
    // By now as many old builds as ever will have waited at once, and the driver keeps their room.
    if (swap != 200) continue;
    CHECK(comes_to_have_builds(2));
    early = Usage::now();
    free_early = platform::cuda::free_memory();
  }
  CHECK(Usage::now().builds < 100);
  CHECK(comes_to_have_builds(2));
  const Usage late = Usage::now();
  CHECK(platform::cuda::free_memory() >= free_early);
  CHECK(late.descriptors == early.descriptors);
  CHECK(late.mappings - early.mappings < 50);
  CHECK(late.heap_bytes - early.heap_bytes < 180 * 1024);  // a registry has some 10,000

  graph.reset();
  CHECK(comes_to_have_builds(1));
}

TEST_CASE("a build stays loaded until its queued work has finished, and holds up no launch") {
  const core::DeviceScope scope(gpu());
  LiveRig rig("gpu_plus");
  rig.start();
  const Queue slow(*rig.context, 4e9);  // clock ticks: about two seconds
  const platform::cuda::Event finished;
  const platform::cuda::OwnedStream other;
  const platform::cuda::Memory scratch(256);
  platform::cuda::fill_async(scratch.data(), 0, scratch.size(), other.get());
  slow.enqueue();
  finished.record(slow.stream());
  rig.manifest("[plugins.swap]\nenabled = false");
  CHECK(rig.try_reload() == "");
  std::this_thread::sleep_for(std::chrono::milliseconds(600));  // the reclaimer has been round
  platform::cuda::fill_async(scratch.data(), 0, scratch.size(), other.get());
  CHECK(Usage::now().builds == 1);
  CHECK_FALSE(has_happened(finished));
  CHECK(comes_to_have_builds(0));
  CHECK(has_happened(finished));
  CHECK(slow.result() == "plus");
}

TEST_CASE("swaps do not disturb a capture, which keeps each build that it met") {
  const core::DeviceScope scope(gpu());
  LiveRig rig("gpu_plus");
  rig.start();
  const Queue queue(*rig.context);
  std::optional<platform::cuda::Graph> graph(std::in_place, queue.stream(), [&] {
    queue.enqueue(0);
    for (const char* build : {"gpu_minus", "gpu_plus", "gpu_minus"}) {
      rig.install(build);
      CHECK(std::async(std::launch::async, [&] { return rig.try_reload(); }).get() == "");
    }
    CHECK(comes_to_have_builds(2));
    queue.enqueue(1);
  });
  rig.context.reset();
  graph->launch(queue.stream());
  CHECK(queue.result(0) == "plus");
  CHECK(queue.result(1) == "minus");
  graph.reset();
  CHECK(comes_to_have_builds(0));
}

}  // namespace
}  // namespace aicf::test
