// Tuning on a real GPU, with `cast` variants that are plain copies.
#include <aicf/tune.h>
#include <doctest/doctest.h>

#include <aicf/aicf.hpp>
#include <aicf/sdk/plugin.hpp>
#include <aicf/sdk/tensor.hpp>

#include "harness/race/tuner.hpp"
#include "platform/cuda/objects.hpp"
#include "support/messages.hpp"
#include "support/scratch.hpp"

namespace {

using namespace aicf;
namespace driver = platform::cuda;

enum class Way { rightly, half, on_another_stream, not_at_all };

class Copy : public sdk::Variant {
 public:
  explicit Copy(Way way) : way_(way) {}

  [[nodiscard]] sdk::Support supported(const sdk::Call& /*call*/) const override {
    return way_ == Way::rightly ? AICF_PRIORITY_GENERIC : AICF_PRIORITY_TUNED;
  }

  void launch(const sdk::Call& call) const override {
    if (way_ == Way::not_at_all) throw std::runtime_error("out of luck");
    const uint64_t bytes = sdk::element_count(call.output()) * sizeof(float);
    driver::copy_async(call.output().data, call.input(0).data,
                       way_ == Way::half ? bytes / 2 : bytes,
                       way_ == Way::on_another_stream ? nullptr : call.stream());
    if (way_ == Way::on_another_stream) driver::synchronize(nullptr);
  }

 private:
  Way way_;
};

void define(sdk::Plugin& plugin) {
  const auto add = [&](const char* name, Way way) {
    plugin.add<Copy>({.name = name, .op = "cast", .device = AICF_DEVICE_CUDA}, way);
  };
  add("right", Way::rightly);
  add("half", Way::half);
  add("escapes", Way::on_another_stream);
  add("fails", Way::not_at_all);
}

constexpr AicfPlugin kCopies = sdk::Plugin::describe<define>("copy", "");

struct OnGpu {
  test::Scratch scratch;
  core::Context context{{.cache_folder = scratch.folder(),
                         .plugins = {&kCopies},
                         .ignore_environment = true,
                         .parsed_manifest = loader::Manifest{.bundled = false}}};
  Tensor tensor{nullptr, AICF_F32, {1 << 20}, cuda()};
  Operands operands{tensor};
  AicfRequest request = detail::request("cast", operands, operands, {});
};

}  // namespace

TEST_CASE_FIXTURE(OnGpu, "only work that is whole and on the given stream can win") {
  REQUIRE(aicf_tune(&context, &request, nullptr) == AICF_OK);
  const core::TuningEntry entry = context.tuning().entries(core::TuningSource::kLocal).at(0);
  CHECK(entry.winner == "copy/right");
  CHECK(entry.find("copy/half")->wrong);
  CHECK(entry.find("copy/escapes")->time_us == 0);
  CHECK(entry.find("copy/fails")->note == test::Mentions{"out of luck"});
}

TEST_CASE_FIXTURE(OnGpu, "nothing is timed in a capture, and the capture survives") {
  const core::DeviceScope scope(core::Device::of(cuda()));
  const driver::OwnedStream stream;
  request.stream = stream.get();
  const driver::Graph graph(stream.get(), [&] {
    CHECK(aicf_tune(&context, &request, nullptr) == AICF_INVALID_ARGUMENT);
  });
  CHECK(aicf_last_error() == test::Mentions{"capturing"});
  CHECK(graph.node_count() == 0);
}
