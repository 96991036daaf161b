#include "python/native/runtime.hpp"

#include <array>
#include <utility>

#include "python/native/call.hpp"

namespace aicf::python {
namespace {

SharedContext make_context(const core::ContextOptions& options) {
  const GilRelease release;
  auto made = std::make_shared<core::Context>(options);
  lend_workspace_to(*made);
  return made;
}

}  // namespace

void Runtime::configure(core::ContextOptions options) {
  SharedContext made = make_context(options);
  std::array old{std::exchange(context_, std::move(made)), std::exchange(deterministic_, nullptr)};
  options_ = std::move(options);
  without_gil([&] { old = {}; });  // which may wait for queued work
}

SharedContext Runtime::context() {
  if (context_ == nullptr) {
    SharedContext made = make_context({});
    if (context_ == nullptr) context_ = std::move(made);
  }
  return context_;
}

SharedContext Runtime::deterministic_context() {
  SharedContext first = context();
  if (first->policy().determinism != AICF_DETERMINISM_OFF) return first;
  if (deterministic_ != nullptr) return deterministic_;
  core::ContextOptions options = options_;
  options.determinism = AICF_DETERMINISM_BITWISE;
  options.cache_folder = first->cache_folder();
  SharedContext made = make_context(options);
  if (context_ == first && deterministic_ == nullptr) deterministic_ = made;
  return made;
}

std::vector<SharedContext> Runtime::contexts() {
  std::vector all{context()};
  if (deterministic_ != nullptr) all.push_back(deterministic_);
  return all;
}

uint64_t Runtime::revision() {
  const auto registry = context()->registry();
  if (revised_.owner_before(registry) || registry.owner_before(revised_)) {
    revised_ = registry;
    ++revision_;
  }
  return revision_;
}

}  // namespace aicf::python
