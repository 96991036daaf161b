// The C library's copy and fill, and a loop that only reads, on one thread or on all.
#include <aicf/sdk/portable.hpp>
#include <aicf/sdk/thread_pool.hpp>

#include "sweep.hpp"

namespace aicf::bandwidth {
namespace {

/// Reads one byte of each 64-byte cache line, which moves all of it.
void touch(const uint8_t* bytes, int64_t count) {
  const volatile uint8_t* source = bytes;
  for (int64_t at = 0; at < count; at += 64) static_cast<void>(source[at]);
}

void sweep_range(const Sweep& sweep, int64_t first, int64_t end) {
  const int64_t copied = std::clamp(sweep.shorter(), first, end);
  if (copied > first) std::memcpy(sweep.output + first, sweep.input + first, copied - first);
  if (copied == end) return;
  if (sweep.read_bytes > sweep.write_bytes) {
    touch(sweep.input + copied, end - copied);
  } else {
    std::memset(sweep.output + copied, 0, end - copied);
  }
}

class CpuSweep : public sdk::Variant {
 public:
  /// With 0 `threads` it takes all.
  explicit CpuSweep(int threads) : pool_(threads) {}

  [[nodiscard]] sdk::Support supported(const sdk::Call& call) const override {
    return support_if_contiguous(call, AICF_PRIORITY_GENERIC + (pool_.size() > 1 ? 1 : 0));
  }

  /// Each thread takes an equal part of what is copied, and of the rest.
  void launch(const sdk::Call& call) const override {
    const Sweep sweep = Sweep::of(call);
    const auto threads =
        static_cast<int>(std::clamp<int64_t>(sweep.longer() / kBytesWorthAThread, 1, pool_.size()));
    pool_.run(threads, threads, [&](int64_t thread, int /*worker*/) {
      for (const auto& [first, end] :
           {std::pair{int64_t{0}, sweep.shorter()}, std::pair{sweep.shorter(), sweep.longer()}}) {
        const int64_t part = sdk::round_up(sdk::ceil_div(end - first, threads), 4096);
        sweep_range(sweep, std::min(first + thread * part, end),
                    std::min(first + (thread + 1) * part, end));
      }
    });
  }

 private:
  static constexpr int64_t kBytesWorthAThread = 1 << 17;
  mutable sdk::ThreadPool pool_;
};

}  // namespace

void add_cpu_variants(sdk::Plugin& plugin) {
  plugin.add<CpuSweep>(info_of("cpu_one_thread", AICF_DEVICE_CPU), 1);
  plugin.add<CpuSweep>(info_of("cpu_all_threads", AICF_DEVICE_CPU), 0);
}

}  // namespace aicf::bandwidth
