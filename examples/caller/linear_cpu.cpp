// A linear layer on the program's own memory: y = relu(x @ w.T + bias).
#include <aicf/aicf.hpp>
#include <cstdio>

int main() try {
  const float x_data[] = {1, 2, 3, 4, 5, 6};
  const float w_data[] = {1, 0, -1, 2, 1, 0};
  const float bias_data[] = {1, 10};
  float y_data[4] = {};

  const aicf::Tensor x(x_data, AICF_F32, {2, 3});
  const aicf::Tensor w(w_data, AICF_F32, {2, 3});
  const aicf::Tensor bias(bias_data, AICF_F32, {2});
  const aicf::Tensor y(y_data, AICF_F32, {2, 2});
  AicfGemmAttr attr = AICF_GEMM_ATTR_INIT;
  attr.activation = AICF_ACTIVATION_RELU;

  const aicf::Context context;
  context.run("gemm", {x, w.transposed(), nullptr, bias}, {y}, {.attr = &attr});
  std::printf("y = [[%g, %g], [%g, %g]]\n", y_data[0], y_data[1], y_data[2], y_data[3]);

  for (const aicf::VariantInfo& candidate :
       context.explain("gemm", {x, w.transposed(), nullptr, bias}, {y}, {.attr = &attr})) {
    std::printf("%s %s\n", candidate.id.c_str(), candidate.reason.c_str());
  }
} catch (const aicf::Error& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return error.status();
}
