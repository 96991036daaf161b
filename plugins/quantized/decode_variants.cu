// The fused ops of a decode step, by the kernels for few rows. What one of those cannot do itself
// takes a small kernel before or after it:
//
//   norm ─► the product, with its residual or its gate ─► rotate the heads and store them
#include <aicf/sdk/decode_norm.cuh>
#include <aicf/sdk/decode_store_qkv.cuh>
#include <aicf/sdk/priority.hpp>
#include <optional>

#include "kernels.hpp"
#include "plugin.hpp"
#include "workspace.hpp"

namespace aicf::quantized {
namespace {

namespace decode = sdk::decode;

/// With more, the mma.sync kernel multiplies each weight twice, and the decomposition's GEMMs are
/// faster.
constexpr int kMostTokens = 32;

struct Kernel {
  decltype(mma_obstacle)* obstacle;
  decltype(plan_mma)* plan;
  uint32_t tactics;
  bool widens;  // quantised weights
  bool normalises;
  bool rotates;  // whole heads that have no norm of their own
};

constexpr Kernel kKernels[] = {{resident_obstacle, plan_resident, 1, true, true, true},
                               {streamed_obstacle, plan_streamed, 1, false, false, true},
                               {mma_obstacle, plan_mma, 2, true, false, false}};

Part part_of(const decode::Weight& weight) {
  return {weight.values, weight.scales, weight.zeros, weight.bias};
}

Problem product_of(const sdk::Matrix& x, const decode::Weight& weight, const sdk::Matrix& out) {
  return {.a = x,
          .weight = weight.values,
          .out = out,
          .scales = weight.scales,
          .zeros = weight.zeros,
          .bias = weight.bias,
          .group = weight.group,
          .group_rows = weight.group_rows,
          .is_tiled = weight.is_tiled};
}

/// A call as up to three kernels, whose operands between them lie in the workspace.
struct Step {
  Step(const sdk::Call& call, void* memory, const Kernel& kernel, decode::Project op)
      : workspace(memory), product(product_of(op.x, op.weight, op.out)) {
    using Op = decode::Project;
    product.c = op.residual;
    product.is_constant = are_constant(call, {Op::kWeight, Op::kScales, Op::kZeros});
    add_norm(op.gain, kernel);
  }

  Step(const sdk::Call& call, void* memory, const Kernel& kernel, decode::NormGated op)
      : workspace(memory), product(product_of(op.x, op.gate, op.out)) {
    using Op = decode::NormGated;
    product.second = part_of(op.up);
    product.activation = op.activation;
    product.is_gated = true;
    product.is_constant = are_constant(
        call, {Op::kGate, Op::kUp, Op::kGateScales, Op::kUpScales, Op::kGateZeros, Op::kUpZeros});
    add_norm(op.gain, kernel);
  }

  Step(const sdk::Call& call, void* memory, const Kernel& kernel, decode::NormQkv op)
      : workspace(memory), product(product_of(op.x, op.q, {})) {
    using Op = decode::NormQkv;
    const int64_t rows[] = {op.q.values.rows, op.k.values.rows, op.v.values.rows};
    product.second = part_of(op.k);
    product.third = part_of(op.v);
    product.group_rows = std::max(op.q.group_rows, op.k.group_rows);
    product.is_constant =
        are_constant(call, {Op::kQWeight, Op::kKWeight, Op::kVWeight, Op::kQScales, Op::kKScales,
                            Op::kVScales, Op::kQZeros, Op::kKZeros, Op::kVZeros});
    const int64_t length = op.heads.length;
    const int64_t all = rows[0] + rows[1] + rows[2];
    if (kernel.rotates && !op.heads.q_gain.present() && !op.heads.k_gain.present() &&
        op.heads.cos.columns == length && length % (2 * Units::kRows) == 0) {
      product.heads = op.heads;
      product.out = {.dtype = op.x.dtype, .rows = op.x.rows, .columns = all};
    } else {
      product.out = workspace.take(op.x.dtype, op.x.rows, all);
      store = {columns_of(product.out, 0, rows[0]), columns_of(product.out, rows[0], rows[1]),
               columns_of(product.out, rows[0] + rows[1], rows[2]), op.heads};
    }
    add_norm(op.gain, kernel);
  }

  void add_norm(const decode::Gain& gain, const Kernel& kernel) {
    if (kernel.normalises || !gain.present()) {
      product.gain = gain;
      return;
    }
    norm = {product.a, gain, workspace.take(product.a.dtype, product.m(), product.k())};
    product.a = norm->out;
  }

  static sdk::Matrix columns_of(sdk::Matrix matrix, int64_t first, int64_t count) {
    matrix.data = reinterpret_cast<void*>(reinterpret_cast<uintptr_t>(matrix.data) +
                                          first * sdk::dtype_size(matrix.dtype));
    matrix.columns = count;
    matrix.alignment = sdk::dtype_size(matrix.dtype);
    return matrix;
  }

  Workspace workspace;
  std::optional<decode::Norm> norm;
  Problem product;
  std::optional<decode::StoreQkv> store;
};

template <class Op>
class StepVariant : public sdk::Variant {
 public:
  explicit StepVariant(const Kernel& kernel) : kernel_(kernel) {}

  [[nodiscard]] sdk::Support supported(const sdk::Call& call) const override {
    const Step step = step_of(call, nullptr);
    const Problem& product = step.product;
    if (product.m() > kMostTokens)
      return sdk::unsupported(base::cat("takes up to ", kMostTokens, " rows"));
    if (has_mixed_formats(call)) return sdk::unsupported("needs all weights in one format");
    if (const auto reason = kernel_.obstacle(product, call.device()); !reason.empty()) {
      return sdk::unsupported(reason);
    }
    const std::vector<Plan> plans = kernel_.plan(product, call.device());
    if (plans.empty()) return sdk::unsupported("has no room for the rows in shared memory");
    constexpr double kSmallKernel = 2;  // microseconds
    return sdk::priority_for(plans.front().microseconds +
                             kSmallKernel * (step.norm.has_value() + step.store.has_value()));
  }

  [[nodiscard]] std::unique_ptr<sdk::Prepared> prepare(const sdk::Call& call) const override {
    const Step step = step_of(call, nullptr);
    with_type(step, [&]<class T>(T*) {
      if (step.norm) decode::load_norm<T>();
      if (step.store) decode::load_store_qkv<T>();
    });
    return prepare_tactic(call, step.product, kernel_.plan(step.product, call.device()));
  }

  [[nodiscard]] uint64_t query_workspace(const sdk::Call& call) const override {
    return step_of(call, nullptr).workspace.bytes();
  }

  void launch(const sdk::Call& call) const override {
    const Step step = step_of(call, call.workspace());
    with_type(step, [&]<class T>(T*) {
      if (step.norm) decode::launch_norm<T>(call, *step.norm);
      quantized::launch(call, step.product, call.prepared<PreparedPlan>().plan);
      if (step.store) decode::launch_store_qkv<T>(call, *step.store);
    });
  }

 private:
  Step step_of(const sdk::Call& call, void* workspace) const {
    return Step(call, workspace, kernel_, Op::of(call));
  }

  static bool has_mixed_formats(const sdk::Call& call) {
    const Op op = Op::of(call);
    if constexpr (std::is_same_v<Op, decode::NormQkv>) {
      return op.q.is_tiled != op.k.is_tiled || op.q.is_tiled != op.v.is_tiled;
    } else if constexpr (std::is_same_v<Op, decode::NormGated>) {
      return op.gate.is_tiled != op.up.is_tiled;
    } else {
      return false;
    }
  }

  template <class Visitor>
  static void with_type(const Step& step, Visitor&& visit) {
    step.product.a.dtype == AICF_BF16 ? visit(static_cast<__nv_bfloat16*>(nullptr))
                                      : visit(static_cast<__half*>(nullptr));
  }

  Kernel kernel_;
};

/// An op's variants, one for each kernel.
struct Family {
  std::array<const char*, 3> names;
  const char* float_features;  // what is left of the op's without quantised weights
  uint32_t flags = 0;
  std::vector<std::string> float_samples;
  std::vector<std::string> quantized_samples{};
};

template <class Op>
void add(sdk::Plugin& plugin, const Family& family) {
  for (size_t i = 0; i < family.names.size(); ++i) {
    const Kernel& kernel = kKernels[i];
    std::vector<std::string> samples = family.float_samples;
    if (kernel.widens) std::ranges::copy(family.quantized_samples, std::back_inserter(samples));
    plugin.add<StepVariant<Op>>(
        {.name = family.names[i],
         .op = Op::kOp,
         .device = AICF_DEVICE_CUDA,
         .flags = kFlags | family.flags,
         .understands = kernel.widens ? Op::kFeatures : family.float_features,
         .samples = samples,
         .tactics = kernel.tactics},
        kernel);
  }
}

}  // namespace

void add_gpu_decode_steps(sdk::Plugin& plugin) {
  // These samples go round the ring, and give a block several units.
  add<decode::NormQkv>(
      plugin,
      {.names = {"qkv_resident", "qkv_streamed", "qkv_mma"},
       .float_features = "q_bias k_bias v_bias q_gain k_gain eps gain_offset",
       .float_samples = {"bf16:2x576 bf16:576 bf16:4224x576 bf16:96x576 bf16:96x576 bf16:9x96 "
                         "bf16:9x96 i32:2 i32:2 bf16:2x1x3x96 bf16:2x1x3x96"}});
  add<decode::Project>(
      plugin,
      {.names = {"project_resident", "project_streamed", "project_mma"},
       .float_features = "gain residual bias eps gain_offset",
       .flags = AICF_VARIANT_IN_PLACE,
       .float_samples = {
           "bf16:7x1600 bf16:4301x1600 gain=bf16:1600 residual=bf16:7x4301 bias=bf16:4301"}});
  add<decode::NormGated>(
      plugin, {.names = {"gated_resident", "gated_streamed", "gated_mma"},
               .float_features = "eps gain_offset activation=none|relu|gelu|gelu_tanh",
               .float_samples = {"bf16:8x1088 bf16:1088 bf16:2144x1088 bf16:2144x1088"},
               .quantized_samples = {"f16:1x4352 f16:4352 u4:2128x4352%1 u4:2128x4352%1 "
                                     "gate_scales=f16:34x2128.T up_scales=f16:34x2128.T"}});
}

}  // namespace aicf::quantized
