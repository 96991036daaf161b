// Multiplies two matrices, with any plugins that the arguments name, and prints who did it.
// It also calls the harness library, which refuses to tune nothing.
#include <aicf/tune.h>

#include <aicf/aicf.hpp>
#include <cstdio>

int main(int argc, char** argv) {
  const aicf::Context context({.plugin_files = {argv + 1, argv + argc}});
  const float a[] = {1, 2};
  const float b[] = {3, 4};
  float product = 0;
  const aicf::Tensor row(a, AICF_F32, {1, 2});
  const aicf::Tensor column(b, AICF_F32, {2, 1});
  const aicf::Tensor out(&product, AICF_F32, {1, 1});
  context.run("gemm", {row, column}, {out});
  std::printf("%g by %s\n", product, context.plan("gemm", {row, column}, {out}).variant());
  return aicf_tune(context.handle(), nullptr, nullptr) == AICF_INVALID_ARGUMENT ? 0 : 1;
}
