#include "plugins/runner.hpp"

#include <doctest/doctest.h>

#include <deque>
#include <map>
#include <optional>
#include <utility>

#include "core/model/device.hpp"
#include "platform/cuda/objects.hpp"
#include "support/skip.hpp"

namespace aicf::test {
namespace {

/// Calls `copy(offset, bytes)` for the operand's storage, less the gaps if it has gigabytes of
/// them.
template <class Copy>
void for_each_part(const Problem::Operand& operand, const Copy& copy) {
  if (operand.storage.bytes < uint64_t{1} << 31) return copy(0, operand.storage.bytes);
  formats::TensorSpec part = operand.spec;
  const auto axis = std::ranges::max_element(part.strides) - part.strides.begin();
  const int64_t count = std::exchange(part.shape[axis], 1);
  for (int64_t i = 0; i < count; ++i) {
    copy(i * part.strides[axis] * sdk::dtype_size(part.dtype), formats::storage_of(part).bytes);
  }
}

/// A problem's operands on the suite's device. For the CPU they stay where they are.
class Placed {
 public:
  explicit Placed(const Problem& problem) : scope_(core::Device::of(suite_device())) {
    const auto& operands = problem.operands();
    for (size_t i = 0; i + 1 < operands.size(); ++i) {
      auto& tensor = tensors_.emplace_back();
      if (operands[i]) tensor = place(inputs_.emplace_back(problem.packed(i)));
    }
    tensors_.emplace_back(place(*operands.back()));
  }

  [[nodiscard]] std::vector<const TensorDesc*> inputs() const {
    std::vector<const TensorDesc*> result;
    for (size_t i = 0; i + 1 < tensors_.size(); ++i) {
      result.push_back(tensors_[i] ? &*tensors_[i] : nullptr);
    }
    return result;
  }
  [[nodiscard]] const TensorDesc& output() const { return *tensors_.back(); }

  void fetch(const Problem::Operand& operand) {
    const auto found = copies_.find(operand.memory.get());
    if (found == copies_.end()) return;
    for_each_part(operand, [&](uint64_t at, uint64_t bytes) {
      platform::cuda::copy(operand.memory.get() + at, found->second.data() + at, bytes);
    });
  }

 private:
  TensorDesc place(const Problem::Operand& operand) {
    TensorDesc tensor = operand.desc();
    tensor.device = suite_device();
    if (sdk::element_count(tensor) == 0) {
      tensor.data = nullptr;
    } else if (tensor.device.kind == AICF_DEVICE_CUDA) {
      const auto& copy =
          copies_.try_emplace(operand.memory.get(), operand.storage.bytes).first->second;
      for_each_part(operand, [&](uint64_t at, uint64_t bytes) {
        platform::cuda::copy(copy.data() + at, operand.memory.get() + at, bytes);
      });
      tensor.data = copy.data() + operand.storage.origin;
    }
    return tensor;
  }

  core::DeviceScope scope_;
  std::deque<Problem::Operand> inputs_;  // the tensors point into them
  std::map<const std::byte*, platform::cuda::Memory> copies_;
  std::vector<std::optional<TensorDesc>> tensors_;
};

}  // namespace

void for_each_variant(const std::string& op,
                      const std::function<void(const Context&, const char*)>& run) {
  for (const Context& context : suite_contexts()) {
    int accepted = 0;
    for (const VariantInfo& variant : context.registry()) {
      if (variant.op != op || variant.device_kind != suite_device().kind) continue;
      INFO(variant.id, " in context ", &context - suite_contexts().data());
      try {
        run(context, variant.id.c_str());
        ++accepted;
      } catch (const Error& error) {
        CHECK_MESSAGE(error.status() == AICF_NOT_IMPLEMENTED, std::string(error.what()));
      }
    }
    CHECK(accepted > 0);
  }
}

bool has_memory_for_huge_tensors() {
  if (suite_device().kind == AICF_DEVICE_CPU) return true;
  const core::DeviceScope scope(core::Device::of(suite_device()));
  const bool enough = platform::cuda::free_memory() > uint64_t{14} << 30;
  if (!enough) skip("this case needs 14 GiB of free GPU memory");
  return enough;
}

bool is_batch_invariant(const Context& context, const char* variant) {
  return std::ranges::any_of(context.registry(), [&](const VariantInfo& info) {
    return info.id == variant && (info.flags & AICF_VARIANT_BATCH_INVARIANT) != 0;
  });
}

Values run(const Context& context, const Problem& problem, const char* variant, Stream stream) {
  const Problem::Operand& out = problem.operand("out");
  const bool in_place = !out.spec.same_as.empty();
  const Values before = in_place ? problem.get("out") : Values{kUnwritten};
  out.set(before);
  Placed placed(problem);
  const auto inputs = placed.inputs();
  context.run(problem.op(), Operands(inputs), {placed.output()},
              {.attr = problem.attr(), .stream = stream, .variant = variant});
  if (stream != nullptr) platform::cuda::synchronize(stream);
  placed.fetch(out);
  Values result = problem.get("out");
  if (in_place) out.set(before);
  return result;
}

void check_variants_within(const Problem& problem, const std::vector<sdk::Expected>& expected,
                           Stream stream) {
  INFO(problem.line());
  const AicfDtype dtype = problem.operand("out").spec.dtype;
  for_each_variant(problem.op(), [&](const Context& context, const char* variant) {
    const Values got = run(context, problem, variant, stream);
    const size_t wrong = first_wrong(expected, dtype, got);
    if (wrong != got.size()) {
      INFO("element ", wrong, " is ", got[wrong], ", not within ", expected[wrong].error_bound,
           " of ", expected[wrong].value);
      CHECK(wrong == got.size());
    }
  });
}

void check_variants(const Problem& problem, Stream stream) {
  check_variants_within(problem, problem.expected(), stream);
}

void check_variants_give(const Problem& problem, const Values& values) {
  std::vector<sdk::Expected> expected(sdk::element_count(problem.operand("out").desc()));
  for (size_t i = 0; i < expected.size(); ++i) expected[i] = {values[i % values.size()], 0};
  check_variants_within(problem, expected);
}

}  // namespace aicf::test
