#include <doctest/doctest.h>

#include <aicf/engine/reduce_plan.hpp>
#include <numeric>

#include "streaming/view.hpp"

using namespace aicf;
using engine::RowKind;
using engine::RowPolicy;
using test::View;

namespace {

/// Of a GPU with 8 groups of 16 SMs, each of which holds 1024 threads.
engine::RowPlan::Residency residency(int largest_cluster) {
  return [=](const engine::RowSharing& sharing) {
    return sharing.blocks > largest_cluster ? 0
                                            : 1024 / sharing.threads() * 16 / sharing.blocks * 8;
  };
}

engine::RowPlan plan_rows(const View& x, const AicfDeviceInfo& device = test::kH100,
                          RowPolicy policy = RowPolicy::kFastest, int axis = 1,
                          int largest_cluster = 16) {
  return {{*x.get(), *x.get(), axis}, device, policy, residency(largest_cluster)};
}

engine::RowPlan plan_norm(const View& x, const AicfDeviceInfo& device = test::kH100,
                          RowPolicy policy = RowPolicy::kFastest) {
  return {{*x.get(), *x.get(), 1, {}, 2}, device, policy, residency(16)};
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
      std::vector<int> seen(length);
      for (int i = 0; i < frame.loose; ++i) ++seen.at(frame.position_of_loose(i));
      for (int i = 0; i < frame.vectors * 8; ++i) ++seen.at(frame.start_of_vector(i / 8) + i % 8);
      REQUIRE(std::ranges::count(seen, 1) == length);
      REQUIRE(frame.loose <= 14);
      if (frame.vectors > 0) REQUIRE((frame.start_of_vector(0) + misalignment) % 8 == 0);
    }
  }
}

TEST_CASE("a row goes to a group of lanes, a warp, a block or a cluster, by its length") {
  const auto sharing = [](int64_t length) {
    return plan_norm(View({9999, length}, {}, AICF_BF16)).sharing;
  };
  CHECK(sharing(128).threads_x < 32);
  CHECK(sharing(768).threads_x == 32);
  CHECK(sharing(4096).threads_x > 32);
  CHECK(sharing(4096).blocks == 1);
  CHECK(sharing(4096).kind == RowKind::kDirect);
  CHECK(sharing(131072).blocks > 1);
  CHECK(sharing(131072).kind == RowKind::kStaged);
  CHECK(sharing(50257).kind == RowKind::kStaged);
  CHECK(sharing(300000).kind == RowKind::kStaged);
  CHECK(sharing(1 << 24).kind == RowKind::kGeneral);
}

TEST_CASE("short rows are packed only if they are odd and lie back to back") {
  const auto kind = [](const View& x) { return plan_norm(x).sharing.kind; };
  CHECK(kind(View({9999, 197}, {}, AICF_BF16)) == RowKind::kPacked);
  CHECK(kind(View({9999, 200}, {}, AICF_BF16)) == RowKind::kDirect);
  CHECK(kind(View({9999, 197}, {199, 1}, AICF_BF16)) != RowKind::kPacked);
  CHECK(kind(View({9999, 197}, {}, AICF_BF16, 2)) != RowKind::kPacked);
  CHECK(kind(View({9999, 1025}, {}, AICF_BF16)) != RowKind::kPacked);
}

TEST_CASE(
    "rows of any length fit the device and its threads, with clusters only where they exist") {
  const auto check = [](const engine::RowPlan& plan, const AicfDeviceInfo& device) {
    const engine::RowSharing& sharing = plan.sharing;
    const bool may_be_large = sharing.kind == RowKind::kStaged && sharing.blocks > 1;
    REQUIRE(sharing.threads() % 32 == 0);
    REQUIRE(sharing.threads() <= (may_be_large ? engine::kMaxThreads : engine::kMaxRowThreads));
    REQUIRE(sharing.shared_bytes <= device.shared_memory_per_block);
    REQUIRE(sharing.blocks <= (device.compute_capability >= 90 ? 16 : 1));
    const int64_t clusters = plan.blocks / sharing.blocks;
    if (sharing.kind == RowKind::kColumn) {
      REQUIRE(sharing.threads_y >= sharing.blocks);
      REQUIRE(clusters * sharing.threads_x >= plan.layout.rows.count);
      return;
    }
    if (sharing.kind == RowKind::kPacked) {
      const int run = plan.layout.packed_rows * plan.layout.length;
      REQUIRE(plan.blocks * plan.layout.packed_rows >= plan.layout.rows.count);
      REQUIRE((plan.layout.packed_rows % sharing.threads_y == 0 && run % 4 == 0));
      REQUIRE(sharing.shared_bytes == run * 4);
      REQUIRE(sharing.threads_x * engine::kPackedSlots > plan.layout.length);
      return;
    }
    if (sharing.kind == RowKind::kStaged) {
      REQUIRE(clusters * sharing.threads_y == plan.layout.groups);
      REQUIRE((plan.layout.groups >= plan.layout.rows.count || plan.layout.group_step % 4 == 0));
    } else {
      REQUIRE(clusters * sharing.threads_y >= plan.layout.rows.count);
    }
    if (sharing.kind == RowKind::kGeneral) return;
    REQUIRE(sharing.threads_x * sharing.blocks * engine::kHeldVectors * 4 >= plan.layout.length);
  };
  for (const AicfDeviceInfo& device : {test::kH100, test::kA10}) {
    for (int64_t length = 1; length < 1 << 29; length += length / 3 + 1) {
      for (const int64_t rows : {1, 8, 5000}) {
        check(plan_rows(View({rows, length}), device), device);
        check(plan_norm(View({rows, length}), device), device);
        check(plan_norm(View({rows, 4 * length}), device), device);
        check(plan_rows(View({length, rows}), device, RowPolicy::kFastest, 0), device);
      }
    }
  }
}

TEST_CASE("a GPU that refuses a cluster gets a smaller one") {
  const View x({8, 131072});
  for (const int largest : {16, 8, 1}) {
    CHECK(plan_rows(x, test::kH100, RowPolicy::kFastest, 1, largest).sharing.blocks == largest);
  }
}

TEST_CASE(
    "the batch-invariant policy shares a row alike at any number of rows, and in any layout") {
  for (const bool is_norm : {false, true}) {
    const auto sharing = [&](const View& x) {
      const auto plan = is_norm ? plan_norm(x, test::kH100, RowPolicy::kBatchInvariant)
                                : plan_rows(x, test::kH100, RowPolicy::kBatchInvariant);
      CHECK(plan.sharing.kind != RowKind::kColumn);
      CHECK_FALSE(plan.layout.frames_by_address);
      return std::array{plan.sharing.threads_x, plan.sharing.blocks};
    };
    for (const int64_t length : {46, 4096, 20000, 50257, 131072}) {
      CHECK(sharing(View({1, length})) == sharing(View({9999, length})));
      CHECK(sharing(View({1, length})) == sharing(View({64, length}, {1, 64})));
    }
  }
}

TEST_CASE("along an outer axis, neighbouring threads take neighbouring rows") {
  const View x({300, 64});
  CHECK(plan_rows(x, test::kH100, RowPolicy::kFastest, 0).sharing.kind == RowKind::kColumn);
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
