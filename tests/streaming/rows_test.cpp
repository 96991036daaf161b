#include <doctest/doctest.h>

#include <aicf/engine/reduce_plan.hpp>
#include <numeric>

#include "streaming/view.hpp"

using namespace aicf;
using engine::RowKind;
using engine::RowPolicy;
using test::View;

namespace {

engine::RowPlan plan_rows(const View& x, const AicfDeviceInfo& device = test::kH100,
                          RowPolicy policy = RowPolicy::kFastest, int axis = 1) {
  return {{*x.get(), *x.get(), axis}, device, policy};
}

/// Sums as the kernels would, by walking the passes' layouts.
std::vector<double> run_passes(const engine::ReducePlan& plan, const std::vector<double>& input,
                               size_t results) {
  std::vector<double> output(results, -1);
  std::vector<double> workspace(plan.workspace_floats, -1);
  for (const engine::ReducePass& pass : plan.passes) {
    const engine::ReduceLayout& layout = pass.layout;
    const auto& from = pass.reads < 0 ? input : workspace;
    auto& to = pass.writes < 0 ? output : workspace;
    const int64_t columns = pass.across ? layout.columns : 1;
    for (int64_t result = 0; result < layout.outer.count * columns; ++result) {
      auto start = layout.outer.offsets(result / columns);
      for (int i = 0; i < 2; ++i) start.of[i] += result % columns * layout.column_stride.of[i];
      for (int64_t split = 0; split < layout.splits.value(); ++split) {
        double sum = 0;
        for (int64_t at = split; at < layout.length; at += layout.splits.value()) {
          sum += from.at(std::max<int64_t>(pass.reads, 0) + start.of[0] + at * layout.stride);
        }
        to.at(std::max<int64_t>(pass.writes, 0) + start.of[1] + split * layout.split_stride) = sum;
      }
    }
  }
  return output;
}

}  // namespace

TEST_CASE("a row's frame holds each element once, and its vectors are aligned") {
  for (int length = 0; length < 40; ++length) {
    for (int misalignment = 0; misalignment < 8; ++misalignment) {
      const auto frame = engine::RowFrame<int, 8>::of(length, misalignment);
      const auto inner = frame.with_margins();
      for (const auto& one : {frame, inner}) {
        std::vector<int> seen(length);
        for (int i = 0; i < one.loose; ++i) ++seen.at(one.position_of_loose(i));
        for (int i = 0; i < one.vectors * 8; ++i) ++seen.at(one.start_of_vector(i / 8) + i % 8);
        REQUIRE(std::ranges::count(seen, 1) == length);
      }
      if (inner.vectors > 0)
        REQUIRE((inner.head >= 8 && inner.start_of_vector(inner.vectors + 1) <= length));
      REQUIRE(frame.loose <= 14);
      if (frame.vectors > 0) REQUIRE((frame.start_of_vector(0) + misalignment) % 8 == 0);
    }
  }
}

TEST_CASE("a row goes to a group of lanes, a warp, a block or a cluster, by its length") {
  const auto plan = [](int64_t length) { return plan_rows(View({9999, length}, {}, AICF_BF16)); };
  CHECK(plan(128).threads_x < 32);
  CHECK(plan(768).threads_x == 32);
  CHECK(plan(4096).threads_x > 32);
  CHECK(plan(4096).layout.blocks_per_row == 1);
  CHECK(plan(131072).layout.blocks_per_row > 1);
  CHECK(plan(131072).kind == RowKind::kAligned);
  CHECK(plan(50257).kind == RowKind::kOdd);
  CHECK(plan(1 << 24).kind == RowKind::kGeneral);
}

TEST_CASE("rows of any length fit the device, with clusters only where they exist") {
  for (const AicfDeviceInfo& device : {test::kH100, test::kA10}) {
    for (int64_t length = 1; length < 1 << 29; length += length / 3 + 1) {
      for (const int64_t rows : {1, 8, 5000}) {
        const auto plan = plan_rows(View({rows, length}), device);
        const int threads = plan.threads_x * plan.threads_y;
        REQUIRE((threads % 32 == 0 && threads <= engine::kMaxThreads));
        REQUIRE(static_cast<int64_t>(plan.shared_bytes()) <= device.shared_memory_per_block);
        REQUIRE(plan.layout.blocks_per_row <= (device.compute_capability >= 90 ? 8 : 1));
        REQUIRE(plan.blocks / plan.layout.blocks_per_row * plan.threads_y >= rows);
      }
    }
  }
}

TEST_CASE(
    "the batch-invariant policy shares a row alike at any number of rows, and in any layout") {
  const auto sharing = [](const View& x) {
    const auto plan = plan_rows(x, test::kH100, RowPolicy::kBatchInvariant);
    CHECK(plan.kind != RowKind::kColumn);
    CHECK_FALSE(plan.layout.frames_by_address);
    return std::array{plan.threads_x, plan.layout.blocks_per_row, plan.layout.kept_vectors};
  };
  for (const int64_t length : {46, 4096, 50257, 131072}) {
    CHECK(sharing(View({1, length})) == sharing(View({9999, length})));
    CHECK(sharing(View({1, length})) == sharing(View({64, length}, {1, 64})));
  }
}

TEST_CASE("along an outer axis, neighbouring threads take neighbouring rows") {
  const View x({300, 64});
  CHECK(plan_rows(x, test::kH100, RowPolicy::kFastest, 0).kind == RowKind::kColumn);
  CHECK(engine::ReducePlan(*x.get(), *View({64}).get(), 0, test::kH100).passes[0].across);
  CHECK_FALSE(engine::ReducePlan(*x.get(), *View({300}).get(), 1, test::kH100).passes[0].across);
}

TEST_CASE("a reduction is split only when it has too few results to fill the GPU") {
  const View x({8192, 8192});
  const engine::ReducePlan rows(*x.get(), *View({8192}).get(), 1, test::kH100);
  CHECK(rows.passes.size() == 1);
  CHECK(rows.workspace_floats == 0);
  const engine::ReducePlan all(*x.get(), *View({}).get(), AICF_ABSENT, test::kH100);
  REQUIRE(all.passes.size() == 2);
  CHECK(all.passes[0].blocks >= test::kH100.sm_count);
}

TEST_CASE("the passes of a reduction add each element to its result once") {
  std::vector<double> input(200000);
  std::iota(input.begin(), input.end(), 1);
  const std::vector<int64_t> shapes[] = {{3, 9000, 5}, {2, 3, 20000}, {40, 1, 3}, {6, 0, 4}};
  for (const auto& shape : shapes) {
    const View x(shape, {(shape[1] + 1) * (shape[2] + 1), shape[2] + 1, 1});
    for (const int64_t axis : {int64_t{0}, int64_t{1}, int64_t{2}, AICF_ABSENT}) {
      std::vector<int64_t> kept = axis == AICF_ABSENT ? std::vector<int64_t>(3, 1) : shape;
      if (axis != AICF_ABSENT) kept[axis] = 1;
      const View out(kept);
      std::vector<double> expected(sdk::element_count(*out.get()));
      if (expected.empty()) continue;
      for (int64_t i = 0; i < sdk::element_count(*x.get()); ++i) {
        expected[sdk::offset_of(*out.get(), shape, i)] += input[sdk::offset_of(*x.get(), shape, i)];
      }
      const engine::ReducePlan plan(*x.get(), *out.get(), axis, test::kH100);
      CHECK(run_passes(plan, input, expected.size()) == expected);
    }
  }
}
