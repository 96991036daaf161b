// Dispatch alone: the variants here launch nothing.
#include <fmt/core.h>

#include <aicf/aicf.hpp>
#include <aicf/sdk/plugin.hpp>
#include <cmath>
#include <deque>
#include <filesystem>
#include <random>
#include <thread>

#include "core/api/context.hpp"
#include "measure.hpp"
#include "platform/file.hpp"

namespace aicf::bench {
namespace {

struct Idle : sdk::Variant {
  [[nodiscard]] sdk::Support supported(const sdk::Call& /*call*/) const override {
    return AICF_PRIORITY_SPECIALISED;  // above any bundled variant
  }
  void launch(const sdk::Call& /*call*/) const override {}
};

template <int Count>
void define_idle(sdk::Plugin& plugin) {
  for (int i = 0; i < Count; ++i) {
    plugin.add<Idle>({.name = "v" + std::to_string(i),
                      .op = i % 2 == 0 ? "add" : "gemm",
                      .understands = "bias alpha activation=relu"});
  }
}

template <int Count>
constexpr AicfPlugin kIdle = sdk::Plugin::describe<define_idle<Count>>("idle", "");

class TemporaryFolder {
 public:
  TemporaryFolder() { create_directories(path_); }
  ~TemporaryFolder() {
    std::error_code ignored;
    remove_all(path_, ignored);
  }
  [[nodiscard]] std::string path() const { return path_.string(); }

 private:
  std::filesystem::path path_ = std::filesystem::temp_directory_path() /
                                ("aicf-bench-" + std::to_string(std::random_device()()));
};

/// A context with a cache folder of its own. A watched one also has the bundled plugins to watch.
struct Setting {
  explicit Setting(const AicfPlugin& plugin, bool watch = false)
      : options{.cache_folder = folder.path(),
                .plugins = {&plugin},
                .ignore_environment = true,
                .watch = watch,
                .parsed_manifest = loader::Manifest{.bundled = watch}} {
    restart();
  }
  void restart() { context = std::make_unique<core::Context>(options); }

  TemporaryFolder folder;
  core::ContextOptions options;
  std::unique_ptr<core::Context> context;
};

/// Addresses that nothing follows.
void* address(uintptr_t region) { return reinterpret_cast<void*>(region << 44); }

struct Add {
  void operator()(AicfContext* context) const { detail::check(aicf_run(context, &request)); }

  Tensor a{address(1), AICF_F32, {1024}};
  Tensor b{address(2), AICF_F32, {1024}};
  Tensor out{address(3), AICF_F32, {1024}};
  Operands inputs{a, b};
  Operands outputs{out};
  AicfRequest request = detail::request("add", inputs, outputs, {});
};

struct Gemm {
  Gemm(int64_t m, int64_t n, int64_t k)
      : a(address(1), AICF_BF16, {m, k}),
        b(Tensor(address(2), AICF_BF16, {n, k}).transposed()),
        bias(address(3), AICF_BF16, {n}),
        out(address(4), AICF_BF16, {m, n}) {
    attr.alpha = 0.5;
  }
  void operator()(AicfContext* context) const { detail::check(aicf_run(context, &request)); }

  Tensor a;
  Tensor b;
  Tensor bias;
  Tensor out;
  AicfGemmAttr attr = AICF_GEMM_ATTR_INIT;
  Operands inputs{a, b, nullptr, bias};
  Operands outputs{out};
  AicfRequest request = detail::request("gemm", inputs, outputs, {&attr});
};

/// Lengths spread evenly over the powers of two from 16 to 65,536.
class RandomShapes {
 public:
  explicit RandomShapes(unsigned seed) : random_(seed) {}
  Gemm next() { return {length(), length(), length()}; }

 private:
  int64_t length() { return std::llround(std::exp2(exponent_(random_))); }

  std::mt19937 random_;
  std::uniform_real_distribution<double> exponent_{4, 16};
};

/// Gives a setting a tuning file of GEMMs, all of one class, with five timings each.
void fill_cache(Setting& setting, int entries) {
  const auto registry = setting.context->registry();
  RandomShapes shapes(1);
  std::string text;
  for (int i = 0; i < entries; ++i) {
    const Gemm gemm = i == 0 ? Gemm(16, 4096, 4096) : shapes.next();
    auto entry = core::TuningEntry::of(core::Problem::of(registry->op("gemm"), gemm.request));
    for (const core::LoadedVariant* variant : registry->variants_of(*registry->op("gemm"))) {
      entry.timings.push_back(core::Timing::of(*variant, 10.0 - 0.1 * std::ssize(entry.timings)));
    }
    entry.winner = entry.timings.back().id;
    text += to_line(entry) + "\n";
  }
  platform::write_file(setting.context->tuning().path(), text);
  setting.restart();
}

void measure_cached_calls(const Setting& plain, const Setting& tuned) {
  const Setting many(kIdle<10000>);
  const Add add;
  const Gemm gemm(16, 4096, 4096);
  const Rounds rounds{.count = 101, .repeats = 2000};
  compare("A cached add",
          {looping("10 variants", [&] { add(plain.context.get()); }),
           looping("10,000 variants", [&] { add(many.context.get()); })},
          rounds);
  compare("A cached gemm with a bias and alpha",
          {looping("10 variants", [&] { gemm(plain.context.get()); }),
           looping("10,000 variants", [&] { gemm(many.context.get()); }),
           looping("10 variants, 100,000 tuning entries", [&] { gemm(tuned.context.get()); })},
          rounds);

  const Setting live(kIdle<10>, /*watch=*/true);
  compare("A cached add, and live mode",
          {looping("without it", [&] { add(plain.context.get()); }),
           looping("live and watched", [&] { add(live.context.get()); })},
          rounds);

  const auto on_threads = [&](int count) {
    return Contender{fmt::format("{} at once", count), [&, count](int repeats) {
                       std::vector<std::jthread> threads(count);
                       for (std::jthread& thread : threads) {
                         thread = std::jthread(looping("", [&] { add(live.context.get()); }).run,
                                               repeats);
                       }
                     }};
  };
  compare("A live add on each of several threads", {on_threads(1), on_threads(2), on_threads(4)},
          {.count = 31, .repeats = 400000});
}

/// The thread cache's guess by sequence serves the first two, and its guess by looks the third.
void measure_orders(const Setting& setting) {
  std::deque<Gemm> gemms;
  for (int i = 0; i < 64; ++i) gemms.emplace_back(16 + i, 4096, 4096);
  gemms.emplace_back(16, 4096, 4096).attr.activation = AICF_ACTIVATION_RELU;
  const auto in_order = [&](const char* name, std::vector<size_t> order) {
    return looping(name, [&, order, turn = size_t{0}]() mutable {
      gemms[order[turn++ % order.size()]](setting.context.get());
    });
  };
  std::vector<size_t> shuffled(4096);
  std::mt19937 random(std::random_device{}());
  for (size_t& index : shuffled) index = random() % 64;
  compare("Cached gemms, by their order",
          {in_order("one, repeated", {0}), in_order("two of the same shapes, in turn", {0, 64}),
           in_order("64 shapes in a random order", shuffled)},
          {.count = 101, .repeats = 2000});
}

void measure_tuning_caches(Setting& plain, Setting& small, Setting& large) {
  const auto new_shapes = [](const char* name, const Setting& setting) {
    return looping(name, [&setting, shapes = RandomShapes(2)]() mutable {
      shapes.next()(setting.context.get());
    });
  };
  compare("A gemm of a new shape",
          {new_shapes("1,000 tuning entries", small), new_shapes("100,000 tuning entries", large),
           new_shapes("no tuning entries", plain)},
          {.count = 9, .repeats = 1024});

  std::unique_ptr<core::Context> started;
  const auto start_up = [&](const char* name, const Setting& setting) {
    return looping(
        name, [&started, &setting] { started = std::make_unique<core::Context>(setting.options); });
  };
  const auto end_it = [&] {
    started = nullptr;
    forget_freed_memory();
  };
  compare("Making a context",
          {start_up("1,000 tuning entries", small), start_up("100,000 tuning entries", large)},
          {.count = 3, .repeats = 1, .settle = end_it});

  fmt::print("\nThe memory of a context\n");
  for (const auto& [name, setting] : {std::pair("1,000", &small), std::pair("100,000", &large)}) {
    const int64_t before = live_bytes();
    const core::Context context(setting->options);
    fmt::print("  {:<50}{:>14} bytes\n", name + std::string(" tuning entries"),
               live_bytes() - before);
  }
}

}  // namespace

void measure_host() {
  Setting plain(kIdle<10>);
  Setting small(kIdle<10>);
  Setting large(kIdle<10>);
  fill_cache(small, 1000);
  fill_cache(large, 100000);
  measure_cached_calls(plain, large);
  measure_orders(plain);
  measure_tuning_caches(plain, small, large);
}

}  // namespace aicf::bench
