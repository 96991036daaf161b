// The baseline for ops that only move bytes: the fastest plain sweep of as many.
#include <aicf/sdk/op.hpp>

#include "sweep.hpp"

namespace aicf::bandwidth {
namespace {

struct SweepOp {
  void infer(const sdk::Call& call, sdk::Inference& result) const {
    const TensorDesc& x = call.input(0);
    if (x.dtype != AICF_U8 || x.ndim != 1) {
      throw sdk::invalid("x must be a vector of u8, not " + sdk::tensor_text(x));
    }
    int64_t write_bytes = call.attr<SweepAttr>().write_bytes;
    if (write_bytes == AICF_ABSENT) {
      write_bytes = x.shape[0];
    } else if (write_bytes < 0) {
      throw sdk::invalid("write_bytes must not be negative, but is " + std::to_string(write_bytes));
    }
    result.set_output(AICF_U8, {&write_bytes, 1});
    result.set_sizes({x.shape[0], write_bytes});
  }

  void reference(const sdk::Call& call, const sdk::Reference& query) const {
    const TensorDesc& x = call.input(0);
    query.answer([&](int64_t index) {
      return sdk::Expected{index < x.shape[0] ? sdk::load(x, index) : 0.0, 0.0};
    });
  }
};

void define(sdk::Plugin& plugin) {
  static constexpr SweepAttr kDefaults{AICF_SIZE_THROUGH(SweepAttr, write_bytes), AICF_ABSENT};
  plugin.add_op(sdk::make_op(
      SweepOp{},
      {.name = kSweep,
       .description = "Reads all of x, and writes it cut or padded with zeros to write_bytes",
       .operands = {{"x"}, {"out", AICF_ROLE_OUT}},
       .attrs = {{"write_bytes", AICF_ATTR_INT, offsetof(SweepAttr, write_bytes)}},
       .default_attr = &kDefaults,
       .sizes = {{"read"}, {"written"}},
       .samples = {"u8:4096", "u8:100003", "u8:1001@1+1", "u8:200000 write_bytes=100000",
                   "u8:50001 write_bytes=100002", "u8:3000001 write_bytes=2",
                   "u8:1 write_bytes=3000001", "u8:0 write_bytes=17"}}));
  add_cpu_variants(plugin);
#ifdef AICF_BANDWIDTH_GPU
  add_gpu_variants(plugin);
#endif
}

}  // namespace
}  // namespace aicf::bandwidth

AICF_DEFINE_PLUGIN("bandwidth", "A plain sweep of memory: the baseline for ops that move bytes",
                   aicf::bandwidth::define)
