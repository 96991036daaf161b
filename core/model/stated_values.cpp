#include "core/model/stated_values.hpp"

#include <aicf/base/tensor.hpp>
#include <aicf/base/text.hpp>
#include <cmath>

#include "core/model/overlap.hpp"
#include "core/model/request.hpp"
#include "platform/cuda/capture.hpp"
#include "platform/cuda/objects.hpp"

namespace aicf::core {
namespace {

/// A longer vector is stated as the range from its least value to its largest.
constexpr size_t kMostListed = 256;
constexpr int64_t kMostStated = int64_t{1} << 26;

bool is_index(const AicfOperandDesc& operand) { return (operand.flags & AICF_OPERAND_INDEX) != 0; }

bool holds(AicfDtype dtype, int64_t value) {
  const bool is_signed = base::is_signed_integer(dtype);
  const int bits = std::min(base::dtype_bits(dtype) - (is_signed ? 1 : 0), 53);
  return dtype >= AICF_I64 && dtype <= AICF_U8 && value < int64_t{1} << bits &&
         value >= (is_signed ? -(int64_t{1} << bits) : 0);
}

std::vector<int64_t> read_vector(TensorDesc tensor, Stream stream) {
  const Extent extent = *extent_of(tensor);
  std::vector<std::byte> copy;
  if (tensor.device.kind == AICF_DEVICE_CUDA) {
    const DeviceScope scope(Device::of(tensor.device), stream);
    if (platform::cuda::is_capturing(stream)) return {};
    const platform::cuda::RelaxedCapture relaxed;
    copy.resize(static_cast<size_t>(extent.end - extent.begin));
    platform::cuda::copy_async(copy.data(), static_cast<std::byte*>(tensor.data) + extent.begin,
                               copy.size(), stream);
    platform::cuda::synchronize(stream);
    tensor.data = copy.data() - extent.begin;
  }
  std::vector<int64_t> values(static_cast<size_t>(tensor.shape[0]));
  for (int64_t i = 0; i < tensor.shape[0]; ++i)
    values[i] = static_cast<int64_t>(base::load(tensor, i));
  return values;
}

}  // namespace

StatedValues::StatedValues(const Op& op, const formats::BoundProblem& bound)
    : tensors_(bound.inputs.size()), pointers_(bound.inputs.size()) {
  for (size_t slot = 0; slot < bound.inputs.size(); ++slot) {
    const auto& given = bound.inputs[slot];
    if (!given || given->values.empty()) continue;
    const char* name = op.inputs()[slot]->name;
    if (!is_index(*op.inputs()[slot]))
      refuse(op, base::cat(name, " is no index, so it has no values to state"));
    auto& [spec, storage, tensor] = tensors_[slot];
    spec = formats::dense_spec(given->dtype, given->shape);
    tensor = formats::describe(spec, nullptr, {});
    const int64_t count = base::element_count(tensor);
    const std::vector<int64_t>& values = given->values;
    if (count > kMostStated)
      refuse(op, base::cat(name, " has too many elements to state their values"));
    if (!given->values_are_range && values.size() != 1 && std::ssize(values) != count) {
      refuse(op, base::cat(name, " has ", count, " elements, but ", values.size(),
                           " values are stated"));
    }
    for (const int64_t value : values) {
      if (!holds(spec.dtype, value)) refuse(op, base::cat(name, " cannot hold ", value));
    }
    storage.resize(static_cast<size_t>(count) + 1);
    tensor.data = storage.data();
    const auto first = static_cast<double>(values.front());
    const auto last = static_cast<double>(values.back());
    for (int64_t i = 0; i < count; ++i) {
      const double share = count == 1 ? 1 : static_cast<double>(i) / static_cast<double>(count - 1);
      const bool is_listed = !given->values_are_range && values.size() != 1;
      base::store(
          tensor, i,
          is_listed ? static_cast<double>(values[i]) : std::round(first + (last - first) * share));
    }
    pointers_[slot] = &tensor;
  }
}

Problem with_values_of(const Problem& problem, const AicfRequest& request) {
  formats::BoundProblem bound = problem.bound();
  for (size_t slot = 0; slot < bound.inputs.size(); ++slot) {
    auto& spec = bound.inputs[slot];
    if (!spec || !is_index(*problem.op().inputs()[slot]) || spec->shape.size() != 1 ||
        spec->shape[0] == 0 || spec->shape[0] > kMostStated ||
        request.inputs[slot]->data == nullptr) {
      continue;
    }
    spec->values = read_vector(*request.inputs[slot], request.stream);
    if (spec->values.empty()) continue;
    const auto [least, most] = std::ranges::minmax(spec->values);
    spec->values_are_range = least != most && spec->values.size() > kMostListed;
    if (least == most) spec->values = {least};
    if (spec->values_are_range) spec->values = {least, most};
  }
  return {problem.shared_op(), std::move(bound), problem.device()};
}

}  // namespace aicf::core
