// A server loop whose kernel can be replaced while it runs. It answers made-up requests with one
// linear layer until it is stopped, and says twice a second what served them. docs/guide/cpp.md has
// the commands.
#include <aicf/aicf.hpp>
#include <algorithm>
#include <chrono>
#include <csignal>
#include <cstdio>
#include <map>
#include <utility>

namespace {

using Clock = std::chrono::steady_clock;
using namespace std::chrono_literals;

constexpr int64_t kBatch = 8;
constexpr int64_t kWidth = 1024;

volatile std::sig_atomic_t stopping = 0;

class Layer {
 public:
  /// Throws if the call fails or its answer is wrong.
  void answer(const aicf::Context& context, float request) {
    std::ranges::fill(x_, request);
    context.run("gemm",
                {aicf::Tensor(x_.data(), AICF_F32, {kBatch, kWidth}),
                 aicf::Tensor(weights_.data(), AICF_F32, {kWidth, kWidth})},
                {aicf::Tensor(y_.data(), AICF_F32, {kBatch, kWidth})});
    if (std::ranges::count(y_, request * kWidth) != std::ssize(y_)) {
      throw aicf::Error(AICF_ERROR, "an answer was wrong");
    }
  }

 private:
  std::vector<float> weights_ = std::vector<float>(kWidth * kWidth, 1);
  std::vector<float> x_ = std::vector<float>(kBatch * kWidth);
  std::vector<float> y_ = std::vector<float>(kBatch * kWidth);
};

/// Prints the variants whose counters have moved since the last time.
class Meter {
 public:
  void report_if_due(const aicf::Context& context) {
    const std::chrono::duration<double> elapsed = Clock::now() - since_;
    if (elapsed < 500ms) return;
    for (const aicf::VariantInfo& variant : context.registry()) {
      const uint64_t calls = variant.calls - std::exchange(seen_[variant.id], variant.calls);
      if (calls == 0) continue;
      std::printf("%-20s %6.0f requests/s, %s failed\n", variant.id.c_str(),
                  static_cast<double>(calls) / elapsed.count(),
                  std::to_string(variant.failures).c_str());
    }
    std::fflush(stdout);
    since_ = Clock::now();
  }

 private:
  Clock::time_point since_ = Clock::now();
  std::map<std::string, uint64_t> seen_;
};

void print_message(AicfLogLevel level, std::string_view text) {
  if (level <= AICF_LOG_INFO) std::printf("log: %s\n", std::string(text).c_str());
}

}  // namespace

int main(int argc, char** argv) try {
  if (argc != 2) throw aicf::Error(AICF_INVALID_ARGUMENT, "Usage: server_loop MANIFEST");
  for (const int signal : {SIGINT, SIGTERM}) std::signal(signal, [](int) { stopping = 1; });

  const aicf::Context context({.manifest = argv[1], .watch = true, .log = print_message});
  Layer layer;
  Meter meter;
  long long requests = 0;
  for (; stopping == 0; ++requests) {
    layer.answer(context, static_cast<float>(requests % 100));
    meter.report_if_due(context);
  }
  std::printf("answered %lld requests, all correctly\n", requests);
} catch (const aicf::Error& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return error.status();
}
