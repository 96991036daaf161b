#include "harness/race/stopwatch.hpp"

#include <chrono>
#include <map>

#include "platform/cuda/objects.hpp"

namespace aicf::harness {
namespace {

class CpuStopwatch : public Stopwatch {
 public:
  CpuStopwatch(Launcher launcher, Clock clock)
      : launcher_(std::move(launcher)), clock_(std::move(clock)) {}

  [[nodiscard]] Stream stream() const override { return nullptr; }
  void wait() override {}
  void rehearse(const Burst& /*burst*/) override {}

  std::vector<double> time(std::span<const Burst> bursts) override {
    std::vector<double> seconds;
    for (const Burst& burst : bursts) {
      const double start = clock_();
      launcher_(burst, nullptr);
      seconds.push_back(clock_() - start);
    }
    return seconds;
  }

 private:
  Launcher launcher_;
  Clock clock_;
};

// Keeps one thread busy for 100,000 cycles, and touches no memory.
constexpr const char* kPauseKernel = R"(
.version 7.0
.target sm_75
.address_size 64
.visible .entry aicf_pause() {
  .reg .u64 now, end;
  .reg .pred early;
  mov.u64 end, %clock64;
  add.u64 end, end, 100000;
again:
  mov.u64 now, %clock64;
  setp.lt.u64 early, now, end;
  @early bra again;
  ret;
})";

class GpuStopwatch : public Stopwatch {
 public:
  explicit GpuStopwatch(Launcher launcher) : launcher_(std::move(launcher)) {}
  GpuStopwatch(const GpuStopwatch&) = delete;
  GpuStopwatch& operator=(const GpuStopwatch&) = delete;
  // After an exception, work may be queued that uses what the owner is about to free.
  ~GpuStopwatch() override { (void)synchronize_(stream()); }

  [[nodiscard]] Stream stream() const override { return stream_.get(); }
  void wait() override { platform::cuda::synchronize(stream()); }
  void rehearse(const Burst& burst) override { graph_of(burst); }

  std::vector<double> time(std::span<const Burst> bursts) override {
    for (const Burst& burst : bursts) rehearse(burst);
    if (events_.size() <= bursts.size()) events_.resize(bursts.size() + 1);
    // The pause lets the host get ahead, so that no burst's time includes waiting for its launch.
    platform::cuda::launch(pause_, 1, 1, stream());
    events_[0].record(stream());
    for (size_t i = 0; i < bursts.size(); ++i) {
      graph_of(bursts[i]).launch(stream());
      events_[i + 1].record(stream());
    }
    wait();
    std::vector<double> seconds(bursts.size());
    for (size_t i = 0; i < bursts.size(); ++i) {
      seconds[i] = events_[i + 1].microseconds_since(events_[i]) * 1e-6;
    }
    return seconds;
  }

 private:
  const platform::cuda::Graph& graph_of(const Burst& burst) {
    const std::pair key(burst.competitor, burst.launches);
    auto found = graphs_.find(key);
    if (found == graphs_.end()) {
      try {
        found = graphs_.try_emplace(key, stream(), [&] { launcher_(burst, stream()); }).first;
        found->second.upload(stream());
      } catch (const std::exception& error) {
        throw Disqualified(burst.competitor, Outcome::failed, error.what());
      }
    }
    return found->second;
  }

  using Synchronize = platform::cuda::Result (*)(Stream);

  Launcher launcher_;
  Synchronize synchronize_ =
      reinterpret_cast<Synchronize>(platform::cuda::symbol("cuStreamSynchronize"));
  platform::cuda::OwnedStream stream_;
  platform::cuda::Module module_{kPauseKernel};
  platform::cuda::Handle pause_ = module_.function("aicf_pause");
  std::vector<platform::cuda::Event> events_;
  std::map<std::pair<size_t, int64_t>, platform::cuda::Graph> graphs_;
};

}  // namespace

double steady_seconds() {
  return std::chrono::duration<double>(std::chrono::steady_clock::now().time_since_epoch()).count();
}

std::unique_ptr<Stopwatch> make_cpu_stopwatch(Launcher launcher, Clock clock) {
  return std::make_unique<CpuStopwatch>(std::move(launcher), std::move(clock));
}

std::unique_ptr<Stopwatch> make_gpu_stopwatch(Launcher launcher) {
  return std::make_unique<GpuStopwatch>(std::move(launcher));
}

}  // namespace aicf::harness
