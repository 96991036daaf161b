#include "plugins/tensor_core/tactic.hpp"

#include <doctest/doctest.h>

#include <random>
#include <set>

#include "ops/problem.hpp"
#include "plugins/tensor_core/cost_model.hpp"

using namespace aicf;
using namespace aicf::tensor_core;
using tile::Order;

namespace {

constexpr Shape kLarge{Strategy::kCooperative, 128, 256, 2};
constexpr Shape kSmall{Strategy::kCooperative, 64, 64, 1, 128};
constexpr Shape kPingPong{Strategy::kPingPong, 128, 192, 2};
constexpr Shape kSplit{Strategy::kSplit, 64, 16, 1, 128};
constexpr Shape kWave{Strategy::kWave, 128, 192, 2};
constexpr Shape kMmaSync{Strategy::kMmaSync, 128, 128, 1};
constexpr Shape kTf32{Strategy::kCooperative, 128, 256, 2, 32, Inputs::kTf32};

/// A gemm on a described H100. Nothing here touches the operands' memory.
class Gemm {
 public:
  explicit Gemm(const std::string& operands) : problem_("gemm " + operands) {
    tensors_.reserve(problem_.operands().size());
    for (const auto& operand : problem_.operands()) {
      pointers_.push_back(operand ? &tensors_.emplace_back(operand->desc()) : nullptr);
    }
    call_.num_inputs = pointers_.size() - 1;
    call_.num_outputs = 1;
    call_.inputs = pointers_.data();
    call_.outputs = &pointers_.back();
    call_.attr = problem_.attr();
    call_.device = &device;
  }

  [[nodiscard]] sdk::Call call() const { return sdk::Call(call_); }
  [[nodiscard]] GemmArguments as(const Shape& shape) const { return {shape, call()}; }
  [[nodiscard]] Choice choice(const Shape& shape) const {
    return choose_tactic(shape, as(shape), device);
  }
  [[nodiscard]] std::vector<Tactic> raced(const Shape& shape, int most_blocks = INT_MAX) const {
    return tactics_to_race(shape, as(shape), device, most_blocks);
  }
  [[nodiscard]] bool prefers(const Shape& shape, const Shape& other) const {
    return choice(shape).microseconds < choice(other).microseconds;
  }

  /// Changes a 2-D problem's sizes, with b as a linear layer has it, without needing memory for
  /// them.
  Gemm& resize(int64_t m, int64_t n, int64_t k) {
    layouts_ = {{{m, k, k, 1}, {k, n, 1, k}, {m, n, n, 1}}};
    for (size_t i = 0; i < layouts_.size(); ++i) {
      tensors_[i].shape = layouts_[i].data();
      tensors_[i].stride = layouts_[i].data() + 2;
    }
    return *this;
  }

  AicfDeviceInfo device{AICF_DEVICE_INFO_SIZE,
                        90,
                        {AICF_DEVICE_CUDA, -1},
                        "H100",
                        132,
                        232448,
                        233472,
                        50 << 20,
                        1'980'000'000,
                        3'350'000'000'000};

 private:
  test::Problem problem_;
  std::vector<TensorDesc> tensors_;
  std::vector<const TensorDesc*> pointers_;
  std::array<std::array<int64_t, 4>, 3> layouts_{};
  AicfCall call_{};
};

const char* const kPlain = "bf16:8x8 bf16:8x8.T";

auto division_of_k(const Tactic& tactic) {
  return std::tuple(tactic.splits, tactic.groups, tactic.relays, tactic.stream_k);
}

auto fields_of(const Tactic& tactic) {
  return std::tuple(tactic.sharers.rows, tactic.sharers.columns, tactic.blocks_per_sm,
                    tactic.narrowing, division_of_k(tactic));
}

}  // namespace

TEST_CASE("a kernel says why it cannot run a call") {
  CHECK(obstacle(kLarge, Gemm(kPlain).call()).empty());
  CHECK(obstacle(kLarge, Gemm("f32:8x8 f32:8x8").call()) == "needs f16 or bf16 inputs");
  CHECK(obstacle(kTf32, Gemm("f32:8x8 f32:8x8").call()) == "needs f32 inputs and allow_tf32");
  CHECK(obstacle(kLarge, Gemm("bf16:8x0 bf16:0x8").call()) == "needs k above 0");
  CHECK(obstacle(kLarge, Gemm(kPlain).resize(int64_t{1} << 31, 8, 8).call()) ==
        "needs fewer than 2^31 rows, columns and tiles");
  Gemm on_ampere(kPlain);
  on_ampere.device.compute_capability = 86;
  CHECK(obstacle(kLarge, on_ampere.call()) == "needs sm_90a");
  CHECK(obstacle(kMmaSync, on_ampere.call()).empty());
}

TEST_CASE("16-bit factors are loaded where they lie, in either order") {
  const GemmArguments problem = Gemm("f16:64x32.T f16:64x72").as(kLarge);
  CHECK(problem.a.order == Order::kColumnMajor);
  CHECK(problem.b.order == Order::kRowMajor);
  CHECK(problem.repacked_bytes == 0);
}

TEST_CASE("only a factor that TMA cannot load is repacked, into padded rows in its own order") {
  const GemmArguments problem = Gemm("bf16:10x64 bf16:64x46").as(kLarge);
  CHECK_FALSE(problem.a.repacked);
  CHECK(problem.b.repacked);
  CHECK(problem.b.order == Order::kRowMajor);
  CHECK(problem.b.matrix.row_stride == 64);
  CHECK(problem.repacked_bytes == 64 * 64 * 2);
}

TEST_CASE("tf32 factors are turned so that they are contiguous along K") {
  const GemmArguments problem = Gemm("f32:16x32 f32:32x16 allow_tf32=true").as(kTf32);
  CHECK(problem.b.repacked);
  CHECK(problem.b.order == Order::kColumnMajor);
}

TEST_CASE("cp.async gets no row that ends inside a 16-byte chunk, which it would read past") {
  const Gemm gemm("bf16:8x46@48,1 bf16:46x8");
  CHECK_FALSE(gemm.as(kLarge).a.repacked);
  CHECK(gemm.as(kMmaSync).a.repacked);
}

TEST_CASE("batches that share their weights become rows") {
  const GemmArguments problem = Gemm("bf16:4x10x64 bf16:32x64.T").as(kLarge);
  CHECK(problem.gemm.m == 40);
  CHECK(problem.gemm.batches == 1);
}

TEST_CASE("a split kernel puts the thin side of the output in its tiles' columns") {
  CHECK(Gemm(kPlain).resize(3, 4096, 512).as(kSplit).gemm.n == 3);
  CHECK(Gemm(kPlain).resize(4096, 3, 512).as(kSplit).gemm.n == 3);
}

TEST_CASE("a transposed kernel fits its tiles' columns to the output's rows") {
  Shape transposed = kWave;
  transposed.transposed = true;
  CHECK(Gemm(kPlain).resize(160, 4096, 512).as(transposed).gemm.n == 160);
  CHECK(Gemm(kPlain).resize(160, 4096, 512).as(kWave).gemm.m == 160);
}

TEST_CASE("each warp's sums from each other block have a slot of their own in its owner's inbox") {
  for (const int warps : {4, 8, 12}) {
    for (int splits = 2; splits <= kMostSplits; ++splits) {
      std::set<std::pair<uint32_t, uint32_t>> taken;
      for (int warp = 0; warp < warps; ++warp) {
        const auto [owner, first_slot] = Ownership::of(warp, warps, splits);
        REQUIRE(std::cmp_less(owner, splits));
        REQUIRE(std::cmp_less_equal(Ownership::first_warp(owner, warps, splits), warp));
        REQUIRE(std::cmp_less(warp, Ownership::first_warp(owner + 1, warps, splits)));
        for (uint32_t slot = first_slot; slot < first_slot + splits - 1; ++slot) {
          REQUIRE(std::cmp_less(slot, Ownership::slots(warps, splits)));
          REQUIRE(taken.emplace(owner, slot).second);
        }
      }
    }
  }
}

TEST_CASE("tiles are narrowed to fill a wave, but only of a b that is contiguous along K") {
  constexpr Shape kSquare{Strategy::kWave, 128, 128, 2};
  const auto narrows = [&](const Gemm& gemm) {
    return std::ranges::any_of(all_choices(kSquare, gemm.as(kSquare), gemm.device),
                               [](const Choice& choice) { return choice.tactic.narrowing > 0; });
  };
  CHECK(narrows(Gemm("bf16:256x64 bf16:512x64.T")));
  CHECK_FALSE(narrows(Gemm("bf16:256x64 bf16:64x512")));
  Gemm gemm(kPlain);
  const Tactic narrow{.sharers = {}, .narrowing = 24};
  CHECK(gemm.resize(128, 132 * 104, 8192).as(kSquare).schedule(narrow).jobs() == 132);
}

TEST_CASE("all blocks of a relay fit on the GPU at once, and their sums in the workspace") {
  Gemm gemm(kPlain);
  int relays = 0;
  for (int64_t n = 200; n < 9000; n += 200) {
    const GemmArguments problem = gemm.resize(500, n, 8192).as(kWave);
    for (const auto& [tactic, microseconds] : all_choices(kWave, problem, gemm.device)) {
      if (!tactic.relays) continue;
      ++relays;
      const int tiles = problem.schedule(tactic).jobs() * tactic.cluster_size();
      REQUIRE(tiles * tactic.groups <= gemm.device.sm_count);
      const int passed = tiles * (tactic.groups - 1);
      const auto flags = reinterpret_cast<uintptr_t>(problem.partials(tactic).flags);
      REQUIRE(flags + sizeof(uint64_t) * passed * 8 == problem.workspace_bytes(tactic));
    }
  }
  CHECK(relays > 0);
}

TEST_CASE("faster memory shortens the estimate for one row, and hardly that of a large square") {
  const auto gain = [](const Shape& shape, int64_t m) {
    Gemm gemm(kPlain);
    const double before = gemm.resize(m, 8192, 8192).choice(shape).microseconds;
    gemm.device.memory_bandwidth += gemm.device.memory_bandwidth / 2;
    return before / gemm.choice(shape).microseconds;
  };
  CHECK(gain(kSplit, 1) > 1.2);
  CHECK(gain(kLarge, 8192) < 1.05);
}

TEST_CASE("under a host that states no rates, the estimate is that for an H100") {
  Gemm gemm(kPlain);
  const double stated = gemm.resize(1, 8192, 8192).choice(kSplit).microseconds;
  gemm.device.struct_size = offsetof(AicfDeviceInfo, clock_rate);
  gemm.device.memory_bandwidth = 1;
  CHECK(gemm.choice(kSplit).microseconds == doctest::Approx(stated).epsilon(0.002));
}

TEST_CASE("cuBLAS is expected to compete only on aligned products with at most a bias") {
  const auto competes = [](const std::string& operands) {
    const Gemm gemm(operands);
    return std::isfinite(vendor_microseconds(gemm.as(kLarge).gemm, gemm.device));
  };
  CHECK(competes("bf16:5x64 bf16:32x64.T bias=bf16:32"));
  CHECK(competes("f16:64x8.T f16:64x32"));
  CHECK_FALSE(competes("bf16:5x63 bf16:32x63.T"));
  CHECK_FALSE(competes("bf16:5x64 bf16:31x64.T"));
  CHECK_FALSE(competes("bf16:5x64 bf16:32x64.T activation=silu"));
}

TEST_CASE("the model ranks kernels by regime") {
  Gemm gemm(kPlain);
  CHECK(gemm.resize(5120, 5120, 5120).prefers(kLarge, kSmall));
  CHECK(gemm.resize(384, 384, 384).prefers(kSmall, kLarge));
  CHECK(gemm.resize(2, 1024, 100000).prefers(kSplit, kSmall));
  CHECK(gemm.choice(kSplit).tactic.splits * gemm.choice(kSplit).tactic.groups > 1);
  CHECK(Gemm("bf16:8x8 bf16:8x8.T activation=silu")
            .resize(16384, 6144, 512)
            .prefers(kPingPong, kLarge));
}

TEST_CASE("a large tile splits K only where K is long and whole tiles would leave SMs idle") {
  constexpr Shape kWhole{Strategy::kCooperative, 128, 128, 2};
  Gemm gemm(kPlain);
  CHECK(gemm.resize(384, 3584, 32768).prefers(kWave, kWhole));
  CHECK(gemm.resize(384, 3584, 1024).prefers(kWhole, kWave));
  CHECK(gemm.resize(384, 5632, 32768).prefers(kWhole, kWave));
}

TEST_CASE("idle blocks help with a last wave that is nearly empty, and not with a full one") {
  Gemm gemm(kPlain);
  const Tactic tactic = gemm.resize(19 * 128, 14 * 192, 8192).choice(kPingPong).tactic;
  CHECK(tactic.stream_k);
  CHECK(gemm.as(kPingPong).stream_k(tactic).waves() < 2.4);
  CHECK(gemm.as(kPingPong).workspace_bytes(tactic) > 2 * sizeof(float) * 128 * 192);
  CHECK_FALSE(gemm.resize(12 * 128, 22 * 192, 8192).choice(kPingPong).tactic.stream_k);
}

TEST_CASE("a race tries another division of K, and another placing of blocks") {
  Gemm gemm(kPlain);
  for (const auto& raced :
       {gemm.resize(19 * 128, 14 * 192, 8192).raced(kPingPong),
        gemm.resize(16, 4096, 4096).raced(kSplit), gemm.resize(384, 3584, 32768).raced(kWave)}) {
    REQUIRE(raced.size() == kRacedTactics);
    CHECK(division_of_k(raced[1]) != division_of_k(raced[0]));
    CHECK(division_of_k(raced[2]) == division_of_k(raced[0]));
  }
}

TEST_CASE("a race spends no tactic on stream-K that has nothing to split") {
  const std::vector<Tactic> raced = Gemm(kPlain).resize(512, 1024, 8192).raced(kLarge);
  CHECK(raced.size() == kRacedTactics);
  CHECK(std::ranges::none_of(raced, &Tactic::stream_k));
}

TEST_CASE("where clusters do not fit, a race has none") {
  Gemm gemm(kPlain);
  gemm.resize(4096, 4096, 4096);
  for (const Shape& shape : {kLarge, kSmall, kSplit}) {
    const std::vector<Tactic> raced = gemm.raced(shape, 1);
    CHECK(!raced.empty());
    for (const Tactic& tactic : raced) CHECK(tactic.cluster_size() == 1);
  }
}

TEST_CASE("a residual takes the short epilogue only where it lies in whole 16-byte pieces") {
  const auto is_short = [](const std::string& c) {
    return Gemm("bf16:16x8 bf16:24x8.T " + c).as(kLarge).has_short_epilogue();
  };
  CHECK(is_short("c=bf16:16x24"));
  CHECK(is_short("c=bf16:16x24@32,1 beta=2"));
  CHECK_FALSE(is_short("c=bf16:16x24@28,1"));
  CHECK_FALSE(is_short("c=bf16:24x16.T"));
  CHECK_FALSE(is_short("c=f32:16x24"));
}

TEST_CASE(
    "a wave kernel's short epilogue follows the output's order, and needs it in whole pieces") {
  for (const bool transposed : {false, true}) {
    const auto is_short = [&](const std::string& b_and_rest) {
      Shape shape = kWave;
      shape.transposed = transposed;
      return Gemm("bf16:13x8 " + b_and_rest).as(shape).has_short_epilogue();
    };
    CHECK(is_short("bf16:24x8.T c=bf16:13x24 bias=bf16:24 activation=silu"));
    CHECK(is_short("bf16:24x8.T bias=f32:13x1"));
    CHECK_FALSE(is_short("bf16:24x8.T bias=bf16:13x24"));
    CHECK_FALSE(is_short("bf16:24x8.T c=bf16:24x13.T"));
    CHECK_FALSE(is_short("bf16:24x8.T out_dtype=f32"));
    CHECK_FALSE(is_short("bf16:20x8.T"));
  }
}

TEST_CASE("the estimate does not depend on the value of beta, which may change at each launch") {
  const auto estimate = [](const std::string& beta) {
    return Gemm("bf16:8x8 bf16:8x8.T c=bf16:8x8 beta=" + beta).choice(kLarge).microseconds;
  };
  CHECK(estimate("0") == estimate("2"));
}

TEST_CASE("on any shape, the raced tactics start with the model's choice, differ, and can run") {
  std::mt19937 random(1);  // NOLINT(bugprone-random-generator-seed): the cases must repeat
  const auto length = [&] {
    return 1 + static_cast<int64_t>(random() % (uint32_t{2} << random() % 17));
  };
  Gemm gemm(kPlain);
  for (int trial = 0; trial < 2000; ++trial) {
    const int64_t m = length();
    const int64_t n = length();
    const int64_t k = length();
    gemm.resize(m, n, k);
    for (const Shape& shape :
         {kLarge, kSmall, kPingPong, kSplit, kWave, kMmaSync, Shape{Strategy::kSplit, 64, 64, 1}}) {
      const auto [best, microseconds] = gemm.choice(shape);
      const std::vector<Tactic> raced = gemm.raced(shape);
      bool holds = std::isfinite(microseconds) && fields_of(raced.at(0)) == fields_of(best);
      const auto padded = static_cast<uint64_t>((m + n) * sdk::round_up(k, 64) * 2);
      std::set<decltype(fields_of(best))> seen;
      for (const Tactic& tactic : raced) {
        holds = holds && seen.insert(fields_of(tactic)).second && tactic.cluster_size() <= 8 &&
                shape.loaded_columns(tactic, Order::kColumnMajor) <= shape.columns &&
                tactic.splits * tactic.groups <= sdk::ceil_div(k, shape.depth) &&
                gemm.as(shape).workspace_bytes(tactic) <= padded + (32 << 20);
      }
      REQUIRE_MESSAGE(holds, m, " x ", n, " x ", k);
    }
  }
}
