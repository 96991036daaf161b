// The index maps that CPU and GPU kernels share, on right indices and on wrong ones.
#include <doctest/doctest.h>

#include <aicf/sdk/attention.hpp>

#include "ops/problem.hpp"

namespace aicf::test {
namespace {

const Values kAnyIndex{INT32_MIN, -1, 0, 1, 2, 3, 4, 5, 6, 7, 8, 9, INT32_MAX};

bool lies_within(sdk::Range range, int64_t end) {
  return 0 <= range.first && range.first <= range.end && range.end <= end;
}

TEST_CASE("the blocks of runs hold each row once, and no other row whatever the ends are") {
  constexpr int64_t kRows = 8;
  Problem problem("gemm_grouped f32:8x1 f32:3x1x1 i32:3");
  const TensorDesc tensor = problem.operand("ends").desc();
  sdk::Random random(1);
  for (int trial = 0; trial < 600; ++trial) {
    const Values ends =
        problem.fill("ends", [&](int64_t) { return random.pick(kAnyIndex); }).get("ends");
    const int64_t size = random.between(1, kRows + 1);
    const sdk::Runs runs(&tensor, kRows);
    std::vector<int64_t> owners;
    for (int64_t index = 0; index < runs.blocks(size); ++index) {
      const auto [run, rows] = runs.block(index, size);
      REQUIRE((lies_within(rows, kRows) && rows.size() <= size && lies_within({run, run}, 3)));
      if (rows.first == std::ssize(owners)) owners.resize(rows.end, run);
      if (std::ranges::is_sorted(ends) && rows.size() > 0) REQUIRE(rows.end == std::ssize(owners));
    }
    if (!std::ranges::is_sorted(ends)) continue;
    REQUIRE(std::ssize(owners) == kRows);
    for (int row = 0; row < kRows; ++row) {
      REQUIRE(owners[row] == std::ranges::upper_bound(ends, row) - ends.begin());
    }
  }
}

TEST_CASE("wrong indices of attention lead to no place outside a tensor") {
  Problem problem(
      "attention f32:1x1x7x1 f32:5x1x2x1 f32:5x1x2x1 k_starts=i32:3 k_lengths=i32:3 "
      "page_table=i32:3x4 q_offsets=i32:4 window=3");
  const std::vector<TensorDesc> tensors = problem.tensors();
  std::vector<const TensorDesc*> slots;
  slots.reserve(tensors.size());
  for (const TensorDesc& tensor : tensors) {
    slots.push_back(tensor.dtype == AICF_DTYPE_NONE ? nullptr : &tensor);
  }
  AicfCall call{};
  call.num_inputs = static_cast<uint32_t>(slots.size() - 1);
  call.inputs = slots.data();
  call.outputs = &slots.back();
  call.attr = problem.attr();
  const sdk::Attention attention{sdk::Call(call)};

  sdk::Random random(1);
  int places = 0;
  for (int trial = 0; trial < 300; ++trial) {
    for (const char* name : {"k_starts", "k_lengths", "page_table", "q_offsets"}) {
      problem.fill(name, [&](int64_t) { return random.pick(kAnyIndex); });
    }
    for (int64_t index = 0; index < attention.blocks(2); ++index) {
      const sdk::Attention::Block block = attention.block(index, 2);
      const sdk::Range keys = attention.visible(block, block.queries.first);
      REQUIRE((block.batch == 0 && lies_within(block.queries, 7) && lies_within(keys, 8)));
      REQUIRE(lies_within({block.sequence, block.sequence + 1}, 3));
      for (int64_t key = keys.first; key < keys.end; ++key, ++places) {
        const auto [page, slot] = attention.place_of(block.sequence, key);
        REQUIRE((lies_within({page, page + 1}, 5) && lies_within({slot, slot + 1}, 2)));
      }
    }
  }
  CHECK(places > 300);
}

}  // namespace
}  // namespace aicf::test
