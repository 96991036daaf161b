// Variants of one correct GEMM that each have one fault.
#include <atomic>
#include <cfenv>
#include <chrono>
#include <cmath>
#include <csignal>
#include <thread>

#include "correct_gemm.hpp"

namespace {

namespace sdk = aicf::sdk;
using aicf::gallery::at;
using aicf::gallery::Correct;

float in_bf16(float value) { return static_cast<float>(sdk::BFloat16(value)); }

/// Does something to the problem before the correct kernel runs on it.
struct Before : Correct {
  using Change = void (*)(sdk::Gemm&);
  explicit Before(Change function) : change(function) {}
  void launch(const sdk::Call& call) const override {
    sdk::Gemm gemm(call);
    change(gemm);
    multiply(gemm, call.workspace());
  }
  Change change;
};

/// Does something more after the correct kernel has run.
struct After : Correct {
  using Deed = void (*)(const sdk::Gemm&, float* workspace);
  explicit After(Deed function) : deed(function) {}
  void launch(const sdk::Call& call) const override {
    Correct::launch(call);
    deed(sdk::Gemm(call), static_cast<float*>(call.workspace()));
  }
  Deed deed;
};

struct Storing : Correct {
  using Store = void (*)(float& out, float value, int64_t row, int64_t column);
  explicit Storing(Store function) : write(function) {}
  void store(float& out, float value, int64_t row, int64_t column) const override {
    write(out, value, row, column);
  }
  Store write;
};

/// Changes each value of b as it is packed.
struct Packing : Correct {
  using Pack = void (*)(float& packed, float value);
  explicit Packing(Pack function) : write(function) {}
  void pack(const float* column, const sdk::Gemm& gemm, float* packed) const override {
    for (int64_t i = 0; i < gemm.k; ++i) write(packed[i], column[i * gemm.b.row_stride]);
  }
  Pack write;
};

/// Narrows or disturbs what the correct kernel accepts.
struct Accepting : Correct {
  using Condition = bool (*)(const sdk::Gemm&);
  explicit Accepting(Condition function) : condition(function) {}
  [[nodiscard]] sdk::Support supported(const sdk::Call& call) const override {
    const sdk::Support support = Correct::supported(call);
    return condition(sdk::Gemm(call)) ? support : sdk::unsupported("not this one");
  }
  Condition condition;
};

/// Fails to prepare problems with an odd m.
struct Unprepared : Correct {
  explicit Unprepared(aicf::Status failure) : status(failure) {}
  [[nodiscard]] std::unique_ptr<sdk::Prepared> prepare(const sdk::Call& call) const override {
    if (sdk::Gemm(call).m % 2 != 0) throw sdk::Error(status, "no algorithm for an odd m");
    return {};
  }
  aicf::Status status;
};

struct ReadsCWhenBetaIsZero : Correct {
  [[nodiscard]] bool reads_c(const sdk::Gemm& gemm) const override { return gemm.c.present(); }
};

struct SumsInBf16 : Correct {
  float dot(const float* row, const float* packed, const sdk::Gemm& gemm) const override {
    float sum = 0;
    for (int64_t i = 0; i < gemm.k; ++i) {
      sum = in_bf16(sum + row[i * gemm.a.column_stride] * packed[i]);
    }
    return sum;
  }
};

/// Adds in an order that changes from launch to launch, as atomics would.
struct Races : Correct {
  void launch(const sdk::Call& call) const override {
    backwards = !backwards;
    Correct::launch(call);
  }
  float dot(const float* row, const float* packed, const sdk::Gemm& gemm) const override {
    return backwards ? dot_backwards(row, packed, gemm) : Correct::dot(row, packed, gemm);
  }
  mutable std::atomic<bool> backwards = false;
};

struct HasAKernelForOneRow : Correct {
  float dot(const float* row, const float* packed, const sdk::Gemm& gemm) const override {
    return gemm.m == 1 ? dot_backwards(row, packed, gemm) : Correct::dot(row, packed, gemm);
  }
};

/// Counts on the workspace's first word being zero, and leaves it so, as split-K counters do.
struct NeedsZeroedWorkspace : Correct {
  [[nodiscard]] uint64_t query_workspace(const sdk::Call& call) const override {
    return Correct::query_workspace(call) + sizeof(float);
  }
  void launch(const sdk::Call& call) const override {
    auto* words = static_cast<uint32_t*>(call.workspace());
    if (words[0] == 0) multiply(sdk::Gemm(call), words + 1);
  }
};

struct Remembered : sdk::Prepared {
  double alpha = 1;
  mutable std::vector<float> b;
  mutable const void* b_address = nullptr;
  mutable std::atomic<const void*> last_out = nullptr;
  mutable std::atomic<int> repeats = 0;
};

struct Remembering : Correct {
  [[nodiscard]] std::unique_ptr<sdk::Prepared> prepare(const sdk::Call& call) const override {
    auto state = std::make_unique<Remembered>();
    state->alpha = sdk::Gemm(call).attr.alpha;
    return state;
  }
};

/// Keeps a copy of the weights for as long as their address stays the same.
struct CachesByPointer : Remembering {
  void launch(const sdk::Call& call) const override {
    const auto& state = call.prepared<Remembered>();
    sdk::Gemm gemm(call);
    if (std::exchange(state.b_address, gemm.b.data) != gemm.b.data) {
      state.b.clear();
      for (int64_t i = 0; i < gemm.batches * gemm.k * gemm.n; ++i) {
        state.b.push_back(at(gemm.b, i / gemm.n / gemm.k, i / gemm.n % gemm.k, i % gemm.n));
      }
    }
    gemm.b.data = state.b.data();
    gemm.b.batch_stride = gemm.k * gemm.n;
    gemm.b.row_stride = gemm.n;
    gemm.b.column_stride = 1;
    multiply(gemm, call.workspace());
  }
};

struct ReadsAlphaInPrepare : Remembering {
  void launch(const sdk::Call& call) const override {
    sdk::Gemm gemm(call);
    gemm.attr.alpha = call.prepared<Remembered>().alpha;
    multiply(gemm, call.workspace());
  }
};

/// Takes many launches into one output for a benchmark, and stops working.
struct RestsWhenTimed : Remembering {
  void launch(const sdk::Call& call) const override {
    const auto& state = call.prepared<Remembered>();
    if (state.last_out.exchange(call.output().data) != call.output().data) state.repeats = 0;
    if (++state.repeats < 12) Correct::launch(call);
  }
};

struct TiresAfterManyLaunches : Correct {
  void launch(const sdk::Call& call) const override {
    if (++launches < 100) Correct::launch(call);
  }
  mutable std::atomic<int> launches = 0;
};

struct SharesScratchBetweenThreads : Correct {
  void launch(const sdk::Call& call) const override {
    const sdk::Gemm gemm(call);
    multiply(gemm, gemm.k <= std::ssize(scratch) ? scratch.data() : call.workspace());
  }
  void pack(const float* column, const sdk::Gemm& gemm, float* packed) const override {
    Correct::pack(column, gemm, packed);
    // Gives way once in each launch, so that threads meet on one core too.
    if (column == gemm.b.data) std::this_thread::sleep_for(std::chrono::microseconds(50));
  }
  mutable std::vector<float> scratch = std::vector<float>(size_t{1} << 18);
};

/// Clears the output first, which destroys c when that is the same memory.
void clear_output(sdk::Gemm& gemm) {
  for (int64_t i = 0; i < gemm.batches * gemm.m * gemm.n; ++i) {
    at(gemm.out, i / gemm.n / gemm.m, i / gemm.n % gemm.m, i % gemm.n) = 0;
  }
}

bool is_listed(const sdk::Gemm& gemm) {
  return std::ranges::count(std::array<int64_t, 6>{1, 12, 16, 56, 64, 80}, gemm.n) != 0;
}

template <class Kernel, class... Arguments>
void add(sdk::Plugin& plugin, const char* name, Arguments... arguments) {
  plugin.add<Kernel>(
      {.name = name,
       .op = "gemm",
       .flags = AICF_VARIANT_DETERMINISTIC | AICF_VARIANT_BATCH_INVARIANT | AICF_VARIANT_IN_PLACE,
       .understands = "c alpha beta",
       .samples = {"f32:6x10 f32:10x12 c=f32:6x12 beta=0"}},
      arguments...);
}

void add_sound_variants(sdk::Plugin& plugin) {
  add<Correct>(plugin, "correct");
  plugin.add<Accepting>({.name = "correct_and_narrow", .op = "gemm"}, [](const sdk::Gemm& gemm) {
    return gemm.m % 32 == 0 && gemm.n % 16 == 0 && gemm.k == 128 && gemm.b.row_stride == 1;
  });
  plugin.add<Unprepared>({.name = "correct_but_declines_in_prepare", .op = "gemm"},
                         AICF_NOT_IMPLEMENTED);
  plugin.add<Races>({.name = "correct_and_admits_races", .op = "gemm"});
  plugin.add<SumsInBf16>(
      {.name = "correct_and_admits_bf16", .op = "gemm", .precision = AICF_PRECISION_BF16});
  plugin.add<Accepting>({.name = "accepts_nothing", .op = "gemm"},
                        [](const sdk::Gemm&) { return false; });
}

void add_wrong_values(sdk::Plugin& plugin) {
  add<Storing>(plugin, "writes_nothing", [](float&, float, int64_t, int64_t) {});
  add<Storing>(plugin, "adds_to_output",
               [](float& out, float value, int64_t, int64_t) { out = std::abs(out) * 0 + value; });
  add<Storing>(plugin, "writes_zeros_for_small", [](float& out, float value, int64_t, int64_t) {
    out = std::abs(value) < 1e-4F ? 0 : value;
  });
  add<Storing>(plugin, "skips_a_far_element",
               [](float& out, float value, int64_t row, int64_t column) {
                 if (row != 301 || column != 203) out = value;
               });
  add<Storing>(plugin, "drops_nan", [](float& out, float value, int64_t, int64_t) {
    out = std::isnan(value) ? 0 : value;
  });
  add<Packing>(plugin, "needs_unit_inputs", [](float& packed, float value) {
    packed = std::isnan(value) ? value : std::clamp(value, 0.0F, 1.0F);
  });
  add<Packing>(plugin, "rounds_to_tf32", [](float& packed, float value) {
    packed = std::bit_cast<float>(std::bit_cast<uint32_t>(value) & 0xFFFFE000);
  });
  add<SumsInBf16>(plugin, "sums_in_bf16");
  add<Before>(plugin, "knows_listed_shapes", [](sdk::Gemm& gemm) {
    if (!is_listed(gemm)) gemm.k /= 2;
  });
  add<Before>(plugin, "skips_tail", [](sdk::Gemm& gemm) {
    if (gemm.n > 128) gemm.n -= gemm.n % 128;
  });
  add<Before>(plugin, "skips_tail_of_k", [](sdk::Gemm& gemm) { gemm.k -= gemm.k % 2; });
  add<Before>(plugin, "ignores_strides", [](sdk::Gemm& gemm) {
    if (gemm.a.row_stride > gemm.k && gemm.a.column_stride == 1) gemm.a.row_stride = gemm.k;
  });
  add<Before>(plugin, "ignores_alpha", [](sdk::Gemm& gemm) { gemm.attr.alpha = 1; });
  add<ReadsCWhenBetaIsZero>(plugin, "reads_c_when_beta_is_zero");
}

void add_rare_faults(sdk::Plugin& plugin) {
  plugin.add<Correct>({.name = "ignores_bias", .op = "gemm", .understands = "bias"});
  plugin.add<Accepting>({.name = "declines_its_claim", .op = "gemm", .understands = "bias"},
                        [](const sdk::Gemm& gemm) { return !gemm.bias.present(); });
  add<Before>(plugin, "ignores_alpha_beside_c", [](sdk::Gemm& gemm) {
    if (gemm.c.present()) gemm.attr.alpha = 1;
  });
  add<Before>(plugin, "wrong_on_whole_tiles", [](sdk::Gemm& gemm) {
    if (gemm.m % 128 == 0 && gemm.n % 128 == 0) gemm.k /= 2;
  });
  add<Before>(plugin, "wrong_at_one_shape", [](sdk::Gemm& gemm) {
    if (gemm.m == 211 && gemm.n == 307) gemm.k /= 2;
  });
  add<Before>(plugin, "doubles", [](sdk::Gemm& gemm) { gemm.attr.alpha *= 2; });
  add<Before>(plugin, "wrong_at_times", [](sdk::Gemm& gemm) {
    static std::atomic<int> launches = 0;
    if (++launches % 5 == 0) gemm.k /= 2;
  });
  add<After>(plugin, "reads_past_b", [](const sdk::Gemm& gemm, float*) {
    if (gemm.k == 0 || gemm.b.column_stride != 1) return;
    static_cast<void>(+static_cast<volatile float&>(at(gemm.b, 0, gemm.k - 1, gemm.n)));
  });
  add<After>(plugin, "changes_rounding",
             [](const sdk::Gemm&, float*) { std::fesetround(FE_UPWARD); });
}

void add_stray_writes(sdk::Plugin& plugin) {
  add<After>(plugin, "changes_input", [](const sdk::Gemm& gemm, float*) {
    if (gemm.k > 0) at(gemm.a, 0, 0, 0) *= 2;
  });
  add<After>(plugin, "writes_past_output", [](const sdk::Gemm& gemm, float*) {
    if (gemm.out.column_stride == 1 && gemm.m == 1) at(gemm.out, gemm.batches - 1, 0, gemm.n) = 0;
  });
  add<After>(plugin, "writes_in_padding", [](const sdk::Gemm& gemm, float*) {
    if (gemm.out.column_stride == 1 && gemm.out.row_stride > gemm.n) at(gemm.out, 0, 0, gemm.n) = 0;
  });
  add<After>(plugin, "overruns_workspace",
             [](const sdk::Gemm& gemm, float* workspace) { workspace[gemm.k] = 0; });
  add<NeedsZeroedWorkspace>(plugin, "needs_zeroed_workspace");
}

void add_false_claims(sdk::Plugin& plugin) {
  add<CachesByPointer>(plugin, "caches_by_pointer");
  add<ReadsAlphaInPrepare>(plugin, "reads_alpha_in_prepare");
  add<Races>(plugin, "races");
  add<HasAKernelForOneRow>(plugin, "varies_with_batch");
  add<Accepting>(plugin, "declines_small_batches",
                 [](const sdk::Gemm& gemm) { return gemm.m > 1; });
  add<Before>(plugin, "mistakes_a_square", [](sdk::Gemm& gemm) {
    if (gemm.a.data == gemm.b.data) gemm.attr.alpha *= 2;
  });
  add<Before>(plugin, "breaks_in_place", clear_output);
  add<RestsWhenTimed>(plugin, "rests_when_timed");
  add<TiresAfterManyLaunches>(plugin, "tires_after_many_launches");
  add<SharesScratchBetweenThreads>(plugin, "shares_scratch");
}

void add_broken_contracts(sdk::Plugin& plugin) {
  add<Accepting>(plugin, "compares_pointers",
                 [](const sdk::Gemm& gemm) { return gemm.a.data == nullptr; });
  add<Accepting>(plugin, "supported_reads_data",
                 [](const sdk::Gemm& gemm) { return !std::isnan(at(gemm.a, 0, 0, 0)); });
  add<Accepting>(plugin, "declines_its_sample", [](const sdk::Gemm& gemm) { return gemm.k != 10; });
  plugin.add<Correct>({.name = "has_invalid_sample", .op = "gemm", .samples = {"f32:2x3 f32:4x5"}});
  add<Unprepared>(plugin, "fails_to_prepare", AICF_ERROR);
  add<Before>(plugin, "fails_to_launch", [](sdk::Gemm& gemm) {
    if (gemm.k % 2 != 0) throw sdk::Error(AICF_ERROR, "k is odd <&\"\x1b\xff>");
  });
  add<Before>(plugin, "crashes", [](sdk::Gemm& gemm) {
    if (gemm.m > 40 && gemm.k > 2) std::raise(SIGSEGV);
  });
  add<Before>(plugin, "exits", [](sdk::Gemm&) { std::_Exit(0); });
  add<Before>(plugin, "hangs", [](sdk::Gemm& gemm) {
    while (gemm.m > 0) std::this_thread::sleep_for(std::chrono::seconds(1));
  });
}

void define(sdk::Plugin& plugin) {
  add_sound_variants(plugin);
  add_wrong_values(plugin);
  add_rare_faults(plugin);
  add_stray_writes(plugin);
  add_false_claims(plugin);
  add_broken_contracts(plugin);
}

}  // namespace

AICF_DEFINE_PLUGIN("gemm_faults", "A GEMM, and the ways in which it can be wrong", define)
