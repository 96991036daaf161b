// What the harness's CPU and GPU suites share.
#pragma once

#include <doctest/doctest.h>

#include <algorithm>
#include <string>

#include "core/model/problem.hpp"
#include "harness/check/check.hpp"
#include "harness/data/test_data.hpp"
#include "loader/locations.hpp"
#include "ops/builtin.hpp"
#include "support/messages.hpp"
#include "support/scratch.hpp"

namespace aicf::test {

inline core::Problem problem_of(const std::string& op, std::string_view sample,
                                const core::Device& device = core::Device::cpu()) {
  const AicfOpDesc& found = **std::ranges::find(ops::builtin_ops(), op, &AicfOpDesc::name);
  return {std::make_shared<core::Op>(found, nullptr),
          formats::bind(formats::parse_sample(op, sample), found), device};
}

inline std::string gallery_file(const std::string& name) {
  return as_library(loader::install_prefix() + "/tests/gallery/" + name);
}

inline const harness::VariantReport& variant_in(const harness::CheckReport& report,
                                                const std::string& name) {
  const harness::PluginReport& plugin = report.plugins.at(0);
  const auto found =
      std::ranges::find(plugin.variants, plugin.name + "/" + name, &harness::VariantReport::id);
  REQUIRE(found != plugin.variants.end());
  return *found;
}

/// A fault, the rule that it breaks, and words that its finding must have.
struct Exhibit {
  const char* name;
  harness::Rule rule;
  const char* words;
};

inline void check_finding(const std::vector<harness::Finding>& findings, const Exhibit& exhibit) {
  INFO(std::string(exhibit.name));
  CHECK(!findings.empty());
  if (findings.empty()) return;
  const std::string text = to_text(findings[0], "");
  INFO(text);
  CHECK(name_of(findings[0].rule) == name_of(exhibit.rule));
  CHECK(text == Mentions{exhibit.words});
}

/// Every variant of the bundled plugins for one kind of device has passed on many cases.
inline void check_bundled(const harness::CheckReport& report, bool on_gpu) {
  INFO(to_text(report));
  CHECK(report.count(harness::Verdict::failed) == 0);
  size_t checked = 0;
  for (const harness::PluginReport& plugin : report.plugins) {
    for (const harness::VariantReport& variant : plugin.variants) {
      if (variant.on_gpu != on_gpu || variant.verdict() != harness::Verdict::passed) continue;
      ++checked;
    }
  }
  CHECK(checked >= ops::builtin_ops().size());
}

/// Test data for relu, and a stand-in for a kernel that writes some of its rows.
class ReluData {
 public:
  ReluData(std::string_view sample, const core::Device& device, size_t copies = 1)
      : scope_(device),
        problem_(problem_of("relu", sample, device)),
        frame_(problem_),
        memory_(harness::Memory::of(device.id())),
        data(problem_.op(), frame_.call(), problem_.flops(), {.copies = copies}) {}

  /// For a dense f32 input and an output with dense rows. It leaves one element as it was.
  void compute(size_t copy, int64_t skipped = -1, float error = 0) {
    const TensorDesc& x = *data.operands(copy).inputs()[0];
    const TensorDesc& out = *data.operands(copy).outputs()[0];
    const int64_t columns = x.shape[1];
    std::vector<float> values(x.shape[0] * columns);
    std::vector<float> results((x.shape[0] - 1) * out.stride[0] + columns);
    memory_->download(std::as_writable_bytes(std::span(values)), static_cast<std::byte*>(x.data),
                      nullptr);
    memory_->download(std::as_writable_bytes(std::span(results)), static_cast<std::byte*>(out.data),
                      nullptr);
    const float* from = values.data();
    float* to = results.data();
    for (int64_t i = 0, count = std::ssize(values); i < count; ++i) {
      if (i != skipped)
        to[i / columns * out.stride[0] + i % columns] = (from[i] < 0 ? 0 : from[i]) + error;
    }
    memory_->upload(static_cast<std::byte*>(out.data), std::as_bytes(std::span(results)), nullptr);
  }

  std::optional<harness::Mismatch> verify(size_t copy) {
    return data.verify(copy, AICF_PRECISION_FULL, nullptr);
  }

 private:
  core::DeviceScope scope_;
  core::Problem problem_;
  core::CallFrame frame_;
  std::unique_ptr<harness::Memory> memory_;

 public:
  harness::TestData data;
};

inline void check_verification(const core::Device& device) {
  for (const char* sample : {"f32:1500x1000", "f32:1500x1000+1 out=f32:1500x1000@1003,1+3"}) {
    INFO(std::string(sample));
    ReluData relu(sample, device, 2);
    relu.compute(1);
    CHECK(!relu.verify(1));
    CHECK(relu.verify(0).value().unwritten);

    relu.data.reset(1, nullptr);
    relu.compute(1, 777 * 1000 + 333);
    const harness::Mismatch hole = relu.verify(1).value();
    CHECK(hole.unwritten);
    CHECK(hole.coordinates == std::vector<int64_t>{777, 333});

    relu.compute(1, -1, 1e-3F);
    CHECK(!relu.verify(1).value().unwritten);
  }
  CHECK(refusal_of([&] { ReluData("f32:4000000x4000000", device); }) ==
        Mentions{"too large for memory"});
}

}  // namespace aicf::test
