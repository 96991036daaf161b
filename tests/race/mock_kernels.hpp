// A plugin of `relu` kernels that a test scripts. Each launch advances a clock by its set time.
#pragma once

#include <aicf/sdk/plugin.hpp>
#include <aicf/sdk/tensor.hpp>
#include <map>
#include <set>
#include <utility>

#include "core/api/context.hpp"
#include "harness/race/timer.hpp"
#include "support/scratch.hpp"

namespace aicf::test {

enum class Flaw { none, writes_half, wrong_once_timed, wrong_once, changes_input, fails, declines };

struct MockKernel {
  std::string name;
  double microseconds = 100;
  Flaw flaw = Flaw::none;
  AicfPriority priority = AICF_PRIORITY_GENERIC;
  std::string build = "1";          // its fingerprint
  double prepare_microseconds = 0;  // the first time, as with a compiler's cache
  double warm_up_microseconds = 0;  // that its first launch takes longer
};

/// What the plugins "ours" and "theirs" hold when a context is next made, and what they did.
struct Script {
  std::vector<MockKernel> ours{};
  std::vector<MockKernel> theirs{};
  double now = 0;
  std::map<std::string, int> launches{};
  std::set<const void*> inputs_seen{};
};

inline Script& script() {
  static Script instance;
  return instance;
}

class MockRelu : public sdk::Variant {
 public:
  explicit MockRelu(MockKernel kernel) : kernel_(std::move(kernel)) {}

  [[nodiscard]] sdk::Support supported(const sdk::Call& /*call*/) const override {
    return kernel_.priority;
  }

  [[nodiscard]] std::unique_ptr<sdk::Prepared> prepare(const sdk::Call& /*call*/) const override {
    if (kernel_.flaw == Flaw::declines) throw sdk::Error(AICF_NOT_IMPLEMENTED, "not today");
    if (!std::exchange(compiled_, true)) script().now += kernel_.prepare_microseconds * 1e-6;
    return {};
  }

  void launch(const sdk::Call& call) const override {
    script().now += kernel_.microseconds * 1e-6;
    script().inputs_seen.insert(call.input(0).data);
    const int earlier = script().launches[kernel_.name]++;
    if (earlier == 0) script().now += kernel_.warm_up_microseconds * 1e-6;
    const Flaw flaw = kernel_.flaw;
    if (flaw == Flaw::fails && earlier > 3) throw std::runtime_error("out of luck");
    if (flaw == Flaw::wrong_once_timed && earlier > 3) return;
    if (flaw == Flaw::wrong_once && earlier == 0) return;
    const int64_t count = sdk::element_count(call.output()) / (flaw == Flaw::writes_half ? 2 : 1);
    for (int64_t i = 0; i < count; ++i) {
      sdk::store(call.output(), i, std::max(0.0, sdk::load(call.input(0), i)));
      if (flaw == Flaw::changes_input) sdk::store(call.input(0), i, 7);
    }
  }

 private:
  MockKernel kernel_;
  mutable bool compiled_ = false;
};

template <std::vector<MockKernel> Script::* Kernels>
void define_mocks(sdk::Plugin& plugin) {
  for (const MockKernel& kernel : script().*Kernels) {
    plugin.add<MockRelu>({.name = kernel.name,
                          .op = "relu",
                          .flags = AICF_VARIANT_IN_PLACE,
                          .fingerprint = kernel.build},
                         kernel);
  }
}

/// A fixture. Each `open` is like a new process on the same cache folder.
struct MockWorld {
  MockWorld() { script() = {}; }

  const core::Context& open(const std::string& manifest = {}) {
    static constexpr AicfPlugin kOurs =
        sdk::Plugin::describe<define_mocks<&Script::ours>>("ours", "");
    static constexpr AicfPlugin kTheirs =
        sdk::Plugin::describe<define_mocks<&Script::theirs>>("theirs", "");
    script().launches.clear();
    return context.emplace(core::ContextOptions{
        .manifest = scratch.write("manifest.toml", "bundled = false\n" + manifest),
        .cache_folder = cache_folder,
        .plugins = {&kOurs, &kTheirs},
        .ignore_environment = true,
        .log = [this](AicfLogLevel, std::string_view text) { warnings.emplace_back(text); }});
  }

  [[nodiscard]] core::Problem problem(std::string_view sample = "f32:2x4") const {
    return context->registry()->problem(formats::parse_sample("relu", sample), core::Device::cpu());
  }

  [[nodiscard]] std::string dispatched(std::string_view sample = "f32:2x4") const {
    return context->explain(problem(sample)).chosen()->id;
  }

  Scratch scratch;
  std::string cache_folder = scratch.path("cache");
  std::vector<std::string> warnings;
  std::optional<core::Context> context;
  harness::TimerOptions timer{.seconds = 0.01, .clock = [] { return script().now; }};
};

}  // namespace aicf::test
