// Every op on the CPU, at any strides, so that everything works without a GPU.
#include "instruction_set.hpp"
#include "options.hpp"
#include "variant.hpp"

namespace aicf::cpu {

sdk::VariantInfo variant_info(const Machine& machine, const char* op, std::string understands) {
  return {
      .name = op,
      .op = op,
      .flags = AICF_VARIANT_DETERMINISTIC | AICF_VARIANT_BATCH_INVARIANT | AICF_VARIANT_IN_PLACE,
      .understands = std::move(understands),
      .fingerprint =
          machine.kernels.instruction_set + (" threads=" + std::to_string(machine.pool.size()))};
}

sdk::Support CpuVariant::supported(const sdk::Call& call) const {
  const auto is_known = [](AicfDtype dtype) { return sdk::is_float(dtype) || sdk::is_fp8(dtype); };
  if (is_known(call.input(0).dtype) && is_known(call.output().dtype)) return AICF_PRIORITY_GENERIC;
  return sdk::unsupported("needs floats");
}

namespace {

void define(sdk::Plugin& plugin) {
  const Options options = Options::parse(plugin.host().options_json);
  const auto machine =
      std::make_shared<Machine>(best_kernels(options.instruction_set), options.threads);
  add_attention(plugin, machine);
  add_elementwise(plugin, machine);
  add_gemm(plugin, machine);
  add_quantized_gemm(plugin, machine);
  add_reduce(plugin, machine);
  add_row_maps(plugin, machine);
}

}  // namespace
}  // namespace aicf::cpu

AICF_DEFINE_PLUGIN("cpu", "Every op on the CPU, vectorised and threaded", aicf::cpu::define)
