#include "python/native/runtime.hpp"

#include <array>
#include <utility>

namespace aicf::python {
namespace {

SharedContext make_context(const ContextOptions& options) {
  return without_gil([&] { return std::make_shared<const Context>(options); });
}

}  // namespace

void Runtime::configure(ContextOptions options) {
  SharedContext made = make_context(options);
  if (context_ != nullptr) earlier_revisions_ = revision();
  std::array old{std::exchange(context_, std::move(made)), std::exchange(deterministic_, nullptr)};
  options_ = std::move(options);
  without_gil([&] { old = {}; });  // which may wait for queued work
}

const SharedContext& Runtime::context() {
  if (context_ == nullptr) {
    SharedContext made = make_context({});
    if (context_ == nullptr) context_ = std::move(made);
  }
  return context_;
}

SharedContext Runtime::deterministic_context() {
  SharedContext first = context();
  if (first->determinism() != AICF_DETERMINISM_OFF) return first;
  if (deterministic_ != nullptr) return deterministic_;
  ContextOptions options = options_;
  options.determinism = AICF_DETERMINISM_BITWISE;
  options.cache_dir = first->cache_dir();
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
  const uint64_t own = context()->revision();
  return earlier_revisions_ + own;
}

std::shared_ptr<const Op> Runtime::op(std::string_view name) {
  if (const uint64_t now = revision(); std::exchange(revision_of_ops_, now) != now) ops_.clear();
  if (const auto found = ops_.find(name); found != ops_.end()) return found->second;
  auto made = std::make_shared<const Op>(context_->describe(std::string(name)));
  ops_[made->name] = made;
  return made;
}

}  // namespace aicf::python
