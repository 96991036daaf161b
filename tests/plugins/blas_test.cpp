// The blas plugin in a process that forks or exits while other threads compute.
#include <doctest/doctest.h>
#include <sys/wait.h>
#include <unistd.h>

#include <aicf/aicf.hpp>
#include <atomic>
#include <thread>

namespace aicf::test {
namespace {

constexpr int64_t kSize = 192;  // large enough for the library's threads

bool multiplies_rightly(const Context& context) {
  std::vector<float> ones(kSize * kSize, 1);
  std::vector<float> product(ones.size());
  const Tensor factor(ones.data(), AICF_F32, {kSize, kSize});
  context.run("gemm", {factor, factor}, {Tensor(product.data(), AICF_F32, {kSize, kSize})},
              {.variant = "blas/gemm"});
  return std::ranges::count(product, float{kSize}) == kSize * kSize;
}

/// Whether `body` ends a forked child with code 0, in good time.
template <class Body>
bool succeeds_in_child(const Body& body) {
  std::fflush(nullptr);
  const pid_t child = fork();
  if (child == 0) {
    alarm(30);
    body();
  }
  int status = -1;
  waitpid(child, &status, 0);
  return status == 0;
}

/// Returns once two threads are at it, for as long as the process lives.
void keep_multiplying(const Context& context, std::atomic<int>& products) {
  for (int i = 0; i < 2; ++i) {
    std::thread([&] {
      while (multiplies_rightly(context)) ++products;
      _exit(1);
    }).detach();
  }
  while (products < 2) std::this_thread::yield();
}

TEST_CASE("a fork in the middle of a product hangs neither process") {
  CHECK(succeeds_in_child([] {
    const Context context({.ignore_environment = true});
    std::atomic<int> products = 0;
    keep_multiplying(context, products);
    for (int i = 0; i < 10; ++i) {
      if (!succeeds_in_child([&] { _exit(multiplies_rightly(context) ? 0 : 1); })) _exit(1);
    }
    for (const int before = products; products < before + 2;) std::this_thread::yield();
    _exit(0);
  }));
}

TEST_CASE("an exit in the middle of a product neither hangs nor crashes") {
  for (int i = 0; i < 10; ++i) {
    CHECK(succeeds_in_child([] {
      const Context context({.ignore_environment = true});
      std::atomic<int> products = 0;
      keep_multiplying(context, products);
      std::exit(0);  // NOLINT(concurrency-mt-unsafe): that is the test
    }));
  }
}

}  // namespace
}  // namespace aicf::test
