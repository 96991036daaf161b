// Ops with what no built-in one has. It is built twice, with BUILD as 1 and 2.
#include <aicf/sdk.hpp>
#include <aicf/sdk/op.hpp>
#include <atomic>
#include <chrono>
#include <cstddef>
#include <numeric>
#include <thread>

using namespace aicf::sdk;

namespace {

struct SplitAttr {
  uint32_t struct_size = sizeof(SplitAttr);
  AicfIntList terms{};
};
constexpr SplitAttr kDefaults;

/// first = x + BUILD + the sum of the terms, and second = x + shift.
struct Split {
  void infer(const Call& call, Inference& result) const {
    for (const uint32_t output : {0, 1}) {
      result.set_output(call.input(0).dtype, shape_of(call.input(0)), output);
    }
  }
};

struct OnAnything : Variant {
  [[nodiscard]] Support supported(const Call& /*call*/) const override {
    return AICF_PRIORITY_GENERIC;
  }
};

struct SplitKernel : OnAnything {
  static constexpr size_t kWorkspaceBytes = 1 << 20;

  [[nodiscard]] uint64_t query_workspace(const Call& /*call*/) const override {
    return kWorkspaceBytes;
  }

  void launch(const Call& call) const override {
    if (reinterpret_cast<uintptr_t>(call.workspace()) % AICF_MAX_ALIGNMENT != 0) {
      throw Error(AICF_ERROR, "the workspace is not aligned");
    }
    std::memset(call.workspace(), 0xff, kWorkspaceBytes);
    const AicfIntList terms = call.attr(kDefaults).terms;
    const double sum = std::accumulate(terms.values, terms.values + terms.count, double{BUILD});
    const double shift = call.optional_input(1) != nullptr ? load(call.input(1), 0) : 0;
    for (int64_t i = 0; i < element_count(call.input(0)); ++i) {
      store(call.output(0), i, load(call.input(0), i) + sum);
      store(call.output(1), i, load(call.input(0), i) + shift);
    }
  }
};

/// Sets flags[0], and waits until another thread sets flags[1]. It fails if flags[1] is negative.
struct Meet {
  void infer(const Call& /*call*/, Inference& /*result*/) const {}
};

struct MeetKernel : OnAnything {
  void launch(const Call& call) const override {
    auto* flags = static_cast<int32_t*>(call.input(0).data);
    const std::atomic_ref answer(flags[1]);
    std::atomic_ref(flags[0]).store(1);
    for (int waits = 0; answer == 0 && waits < 20000; ++waits) {
      std::this_thread::sleep_for(std::chrono::milliseconds(1));
    }
    if (answer <= 0) throw Error(AICF_ERROR, "nobody came");
  }
};

/// A right relu for 777 elements, which makes no claim to be deterministic.
struct LooseRelu : Variant {
  [[nodiscard]] Support supported(const Call& call) const override {
    const bool fits = call.input(0).ndim == 1 && call.input(0).shape[0] == 777;
    return fits ? Support(AICF_PRIORITY_SPECIALISED) : unsupported("needs 777 elements");
  }

  void launch(const Call& call) const override {
    for (int64_t i = 0; i < 777; ++i) {
      const double x = load(call.input(0), i);
      store(call.output(), i, x < 0 ? 0 : x);
    }
  }
};

struct PoolAttr {
  uint32_t struct_size;
  int64_t width;
  double gain;
  int32_t negate;
  int32_t rounding;
  AicfDtype dtype;
  AicfIntList terms;
};

constexpr const char* kPool = R"(
  x: T[rows, n], tail?: T[rows, extra], width: int = 2, gain: float = 1 runtime,
  negate: bool = false, rounding: up|down = up, dtype: dtype = none, terms: ints = []
  -> out: O[rows, (rounding ? n / width : ceil_div(n, width)) + extra];
  O = dtype ? dtype : T; width > 0)";

struct BySignature {};

/// Every element tells the attributes, and in its hundreds which inputs are constant.
struct PoolKernel : OnAnything {
  void launch(const Call& call) const override {
    const auto attr = call.attr<PoolAttr>();
    const double sum =
        std::accumulate(attr.terms.values, attr.terms.values + attr.terms.count, 0.0);
    const double value = (attr.negate != 0 ? -sum : sum) * attr.gain +
                         100 * static_cast<double>(call.raw().constant_inputs);
    for (int64_t i = 0; i < element_count(call.output()); ++i) store(call.output(), i, value);
  }
};

/// Reverses each row.
struct MirrorKernel : OnAnything {
  void launch(const Call& call) const override {
    const int64_t n = call.input(0).shape[call.input(0).ndim - 1];
    for (int64_t i = 0; i < element_count(call.output()); ++i) {
      store(call.output(), i, load(call.input(0), i - i % n + (n - 1 - i % n)));
    }
  }
};

/// Copies x to the output and, if it is there, to the residual.
struct KeepKernel : OnAnything {
  void launch(const Call& call) const override {
    for (int64_t i = 0; i < element_count(call.output()); ++i) {
      store(call.output(), i, load(call.input(0), i));
      if (const auto* residual = call.optional_input(1))
        store(*residual, i, load(call.input(0), i));
    }
  }
};

struct ResizeAttr {
  uint32_t struct_size = sizeof(ResizeAttr);
  int32_t rule = 0;
};
constexpr ResizeAttr kResizeDefaults;

/// Only its code knows the output's shape.
struct Resize {
  void infer(const Call& call, Inference& result) const {
    if (call.input(0).ndim != 2) throw invalid("x must be a matrix");
    const int64_t m = call.input(0).shape[0];
    const int64_t n = call.input(0).shape[1];
    const std::array lengths{(BUILD + 1) * n,
                             length_product(shape_of(call.input(0))),
                             (n + 1) / 2,
                             m + n + 1,
                             std::min<int64_t>(n, 100),
                             (n + 7) / 8 * 8};
    const int64_t length = lengths.at(call.attr(kResizeDefaults).rule);
    result.set_output(AICF_F32, Shape{m, m < 0 || n < 0 ? AICF_UNKNOWN_LENGTH : length});
  }
};

struct ResizeKernel : OnAnything {
  void launch(const Call& call) const override {
    for (int64_t i = 0; i < element_count(call.output()); ++i) store(call.output(), i, 1);
  }
};

void define(Plugin& plugin) {
  plugin.add_op(make_op(BySignature{}, {.name = "probe.pool", .signature = kPool}));
  plugin.add<PoolKernel>({.name = "pool",
                          .op = "probe.pool",
                          .understands = "tail width gain negate rounding=down dtype terms"});
  plugin.add_op(make_op(BySignature{},
                        {.name = "probe.mirror", .signature = "x: u4[..., n] -> out: u4[..., n]"}));
  plugin.add<MirrorKernel>({.name = "mirror", .op = "probe.mirror"});
  plugin.add_op(make_op(
      BySignature{},
      {.name = "probe.keep",
       .signature = "x: T[n], residual?: T[n] inout, mode: int = 0, keys: int = 0 -> out: T[n]"}));
  plugin.add<KeepKernel>({.name = "keep", .op = "probe.keep", .understands = "residual mode keys"});
  plugin.add_op(
      make_op(Resize{}, {.name = "probe.resize",
                         .operands = {{"x"}, {"out", AICF_ROLE_OUT}},
                         .attrs = {{"rule",
                                    AICF_ATTR_ENUM,
                                    offsetof(ResizeAttr, rule),
                                    0,
                                    {"times", "flat", "half", "joined", "capped", "padded"}}},
                         .default_attr = &kResizeDefaults}));
  plugin.add<ResizeKernel>({.name = "resize",
                            .op = "probe.resize",
                            .understands = "rule=flat|half|joined|capped|padded"});
  plugin.add_op(make_op(
      Split{}, {.name = "probe.split",
                .operands = {{"x"},
                             {"shift", AICF_ROLE_IN, AICF_OPERAND_OPTIONAL | AICF_OPERAND_HOST},
                             {"first", AICF_ROLE_OUT},
                             {"second", AICF_ROLE_OUT}},
                .attrs = {{"terms", AICF_ATTR_INT_LIST, offsetof(SplitAttr, terms)}},
                .default_attr = &kDefaults}));
  plugin.add<SplitKernel>({.name = "split", .op = "probe.split", .understands = "shift terms"});
  plugin.add_op(make_op(Meet{}, {.name = "probe.meet", .operands = {{"flags", AICF_ROLE_IN_OUT}}}));
  plugin.add<LooseRelu>({.name = "loose", .op = "relu"});
  plugin.add<MeetKernel>({.name = "meet", .op = "probe.meet"});
}

}  // namespace

AICF_DEFINE_PLUGIN("probe", "Ops for the tests of the Python package", define)
