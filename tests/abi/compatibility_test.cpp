// Plugins from other times and other compilers, served by today's host through the public API.
#include <doctest/doctest.h>

#include <aicf/aicf.hpp>

#include "loader/locations.hpp"
#include "support/scratch.hpp"

using aicf::Tensor;
using Floats = std::array<float, 2>;

namespace {

aicf::Context context_with(const std::string& name) {
  const std::string file =
      aicf::test::as_library(aicf::loader::install_prefix() + "/tests/abi/" + name);
  return aicf::Context({.plugin_files = {file}, .ignore_environment = true});
}

/// The product of [1 2] and [[3 4] [-5 6]] is [-7 16].
struct Product {
  /// Runs it, and returns the variant that served.
  std::string run(const aicf::Context& context, const AicfGemmAttr& attr = AICF_GEMM_ATTR_INIT,
                  const Tensor* bias = nullptr) {
    const Tensor left(a.data(), AICF_F32, {1, 2});
    const Tensor right(b.data(), AICF_F32, {2, 2});
    const Tensor result(out.data(), AICF_F32, {1, 2});
    const std::array<const aicf::TensorDesc*, 4> operands{&left.desc(), &right.desc(), nullptr,
                                                          bias ? &bias->desc() : nullptr};
    const aicf::Operands inputs(operands);
    context.run("gemm", inputs, {result}, {.attr = &attr});
    return context.plan("gemm", inputs, {result}, {.attr = &attr}).variant();
  }

  Floats a{1, 2};
  std::array<float, 4> b{3, 4, -5, 6};
  Floats out{};
};

void check_serves(const std::string& name) {
  Product product;
  CHECK(product.run(context_with(name)) == "old/gemm");
  CHECK(product.out == Floats{-7, 16});
}

}  // namespace

TEST_CASE("a C plugin built with the 1.0 header serves") { check_serves("abi_frozen"); }
TEST_CASE("a plugin with shorter structs serves") { check_serves("abi_shorter"); }
TEST_CASE("a plugin with longer structs and a later minor serves") { check_serves("abi_longer"); }

TEST_CASE("an old variant is left out of a call that uses what it never knew") {
  const aicf::Context context = context_with("abi_frozen");
  Product product;
  AicfGemmAttr attr = AICF_GEMM_ATTR_INIT;

  SUBCASE("an enum value") {
    attr.activation = AICF_ACTIVATION_RELU;
    CHECK(product.run(context, attr) != "old/gemm");
    CHECK(product.out == Floats{0, 16});
  }
  SUBCASE("a run-time attribute, after a plan was made with its default") {
    CHECK(product.run(context, attr) == "old/gemm");
    attr.alpha = 2;
    CHECK(product.run(context, attr) != "old/gemm");
    CHECK(product.out == Floats{-14, 32});
  }
  SUBCASE("an optional operand") {
    const Tensor bias(product.a.data(), AICF_F32, {2});
    CHECK(product.run(context, attr, &bias) != "old/gemm");
    CHECK(product.out == Floats{-6, 18});
  }
}

TEST_CASE("a caller's attribute struct may be shorter than the op's") {
  Product product;
  AicfGemmAttr attr = AICF_GEMM_ATTR_INIT;
  attr.struct_size = AICF_SIZE_THROUGH(AicfGemmAttr, activation);
  attr.alpha = 2;
  CHECK(product.run(context_with("abi_frozen"), attr) == "old/gemm");
  CHECK(product.out == Floats{-7, 16});
}

TEST_SUITE("another compiler" * doctest::skip(!HAS_OTHER_COMPILER)) {
  TEST_CASE("its C plugin serves") { check_serves("abi_other_c"); }

  TEST_CASE("its C++ plugin serves, and keeps its exceptions to itself") {
    const aicf::Context context = context_with("abi_other_cxx");
    std::array<float, 3> in{-1, 2, 3};
    std::array<float, 3> out{9, 9, 9};
    const auto relu = [&](int64_t length) {
      context.run("relu", {Tensor(in.data(), AICF_F32, {length})},
                  {Tensor(out.data(), AICF_F32, {length})}, {.variant = "other/relu"});
    };
    relu(2);
    CHECK(out == std::array<float, 3>{0, 2, 9});
    CHECK_THROWS_WITH_AS(relu(3), doctest::Contains("too long for this plugin"), aicf::Error);
  }
}
