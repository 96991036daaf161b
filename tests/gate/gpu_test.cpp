#include "host.hpp"
#include "platform/cuda/objects.hpp"

namespace aicf::test {
namespace {

TEST_CASE("a correct GPU plugin passes, and its verdict names the GPU") {
  Host host;
  host.drop_bytes(built_library("examples/leaky_relu"));
  const std::string serving = host.start_checked();
  CHECK(serving == Mentions{"leaky_relu/"});
  CHECK(serving != Mentions{"|"});
  const std::string id = serving.substr(0, serving.find(' '));
  const std::string lines = contents_of(host.path("cache/verdicts-1.tsv"));
  CHECK(lines.substr(lines.find("\tcheck\t" + id)) ==
        Mentions{core::Device::parse("cuda").model() + "\tpassed"});
  CHECK(host.start_checked() == serving);
  CHECK(!host.examined());
}

TEST_CASE("a kernel that faults the GPU is quarantined, and the host's GPU still works") {
  const core::DeviceScope scope(core::Device::parse("cuda"));
  Host host;
  host.drop_bytes(built_library("tests/gallery/cuda_faults"));
  CHECK(host.start_checked() == Mentions{"failed its check: [crash] the GPU faulted"});
  host.start_checked();
  CHECK(!host.examined());
  CHECK_NOTHROW(platform::cuda::synchronize_device());
}

TEST_CASE("a GPU that cannot be had leaves no verdict") {
  const core::DeviceScope scope(core::Device::parse("cuda"));
  Host host;
  host.drop_bytes(built_library("examples/leaky_relu"));
  {
    const ScopedVariable hidden("CUDA_VISIBLE_DEVICES", "");  // from children alone, by now
    CHECK(host.start_checked() == Mentions{"the gate could not decide"});
  }
  CHECK(host.start_checked() != Mentions{"|"});
}

}  // namespace
}  // namespace aicf::test
