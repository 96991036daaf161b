// A new elementwise op at the speed of memory: a functor for the engine, and the op's contract.
//
//   aicf bench example.leaky_relu bf16:8192x8192 --attr slope=0.2 --baseline bandwidth
//              --plugin build/examples/leaky_relu.so
#include <aicf/engine/elementwise.cuh>
#include <aicf/sdk/op.hpp>

using namespace aicf;

namespace {

struct Attr {
  uint32_t struct_size = AICF_SIZE_THROUGH(Attr, slope);
  double slope = 0.01;
};

struct LeakyRelu {
  static constexpr int kInputs = 1;
  float slope;

  explicit LeakyRelu(const sdk::Call& call) : slope(static_cast<float>(call.attr<Attr>().slope)) {}
  __device__ float operator()(float x) const { return x < 0 ? slope * x : x; }
};

struct Contract {
  void infer(const sdk::Call& call, sdk::Inference& result) const {
    const TensorDesc& x = call.input(0);
    if (!sdk::is_float(x.dtype))
      throw sdk::invalid("x is " + sdk::tensor_text(x) + ", not a float");
    result.set_output(x.dtype, sdk::shape_of(x));
  }

  void reference(const sdk::Call& call, const sdk::Reference& query) const {
    query.answer([&](int64_t index) {
      const double x = sdk::load(call.input(0), index);
      return sdk::Expected{x < 0 ? call.attr<Attr>().slope * x : x};
    });
  }
};

void define(sdk::Plugin& plugin) {
  static constexpr Attr kDefaults;
  plugin.add_op(sdk::make_op(
      Contract{},
      {.name = "example.leaky_relu",
       .operands = {{"x", AICF_ROLE_IN, AICF_OPERAND_MAY_ALIAS}, {"out", AICF_ROLE_OUT}},
       .attrs = {{"slope", AICF_ATTR_FLOAT, offsetof(Attr, slope), AICF_ATTR_RUNTIME}},
       .default_attr = &kDefaults,
       .samples = {"bf16:9001", "f32:200x136.T slope=0.2"}}));
  engine::add_elementwise<LeakyRelu>(
      plugin, {.name = "cuda", .op = "example.leaky_relu", .understands = "slope"});
}

}  // namespace

AICF_DEFINE_PLUGIN("leaky_relu", "An example of an op on the elementwise engine", define)
