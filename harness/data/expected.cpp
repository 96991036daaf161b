#include "harness/data/expected.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <aicf/base/error.hpp>
#include <aicf/base/portable.hpp>
#include <cmath>

#include "formats/op_facts.hpp"
#include "harness/data/composed_reference.hpp"
#include "harness/data/elements.hpp"
#include "harness/data/op_work.hpp"
#include "platform/parallel.hpp"

namespace aicf::harness {
namespace {

/// Overflow gives an infinity, also in a dtype that stores it as NaN, so that order is kept.
double rounded(AicfDtype dtype, double value) {
  if (!is_real(dtype) && dtype != AICF_F4E2M1) return std::round(value);
  double stored = 0;
  base::store_element(dtype, &stored, 0, value);
  const double result = base::load_element(dtype, &stored, 0);
  return std::isnan(result) ? value * std::numeric_limits<double>::infinity() : result;
}

/// Whether an integer dtype has the value, and float64 still counts in ones there. An op whose
/// results wrap or saturate says so in its reference.
bool holds_exactly(AicfDtype dtype, double value) {
  const bool is_signed = base::is_signed_integer(dtype);
  const double end = std::ldexp(1, std::min(base::dtype_bits(dtype) - (is_signed ? 1 : 0), 53));
  return value < end && value >= (is_signed ? -end : 0);
}

}  // namespace

double default_bound(AicfDtype dtype, double exact, AicfPrecision precision) {
  if ((!is_real(dtype) && dtype != AICF_F4E2M1) || !std::isfinite(exact)) return 0;
  double unit_roundoff = dtype == AICF_F64 ? 0x1p-53 : 0x1p-24;
  if (precision == AICF_PRECISION_F16) unit_roundoff = 0x1p-11;
  if (precision == AICF_PRECISION_BF16) unit_roundoff = 0x1p-8;
  return 16 * unit_roundoff * (std::abs(exact) + 1);
}

bool matches(AicfDtype dtype, double got, double exact, double bound) {
  if (std::isinf(bound)) return true;
  if (std::isnan(exact)) return std::isnan(got);
  if (!is_real(dtype) && dtype != AICF_F4E2M1 && !holds_exactly(dtype, exact)) return true;
  const double slack = std::isfinite(exact) ? bound : 0;
  if (std::abs(got - exact) <= slack) return true;
  const double low = rounded(dtype, exact - slack);
  const double high = rounded(dtype, exact + slack);
  if (dtype == AICF_F8E4M3 && std::isnan(got)) return std::isinf(low) || std::isinf(high);
  return low <= got && got <= high;
}

std::string Mismatch::describe() const {
  if (!objection.empty()) return objection;
  return fmt::format("{}[{}] {}, expected {:.9g} (within {:.2g}); {} of {} compared elements {}",
                     operand, fmt::join(coordinates, ", "),
                     unwritten ? "was never written" : fmt::format("is {:.9g}", got), expected,
                     bound, wrong, compared, wrong == 1 ? "is wrong" : "are wrong");
}

Expected::Expected(const HostData& data, size_t buffer, std::vector<int64_t> positions,
                   AicfPrecision precision, size_t threads)
    : layout_(&data.layout()),
      buffer_(buffer),
      positions_(std::move(positions)),
      values_(positions_.size(), std::nan("")),
      bounds_(positions_.size(), -1) {
  const AicfDtype dtype = layout_->buffers()[buffer].tensor.dtype;
  if (!formats::has_reference(layout_->op())) {
    throw base::Error(AICF_NOT_IMPLEMENTED,
                      fmt::format("the op {} has no reference", layout_->op().name));
  }
  if (positions_.empty()) return;
  // A decomposition shares out the work itself, so that it computes the intermediates once.
  const bool is_composed = layout_->op().reference == nullptr;
  const size_t share = base::ceil_div(positions_.size(), is_composed ? 1 : threads);
  platform::parallel_for(base::ceil_div(positions_.size(), share), threads, [&](size_t piece) {
    ask_reference(data, piece * share, std::min(share, positions_.size() - piece * share),
                  precision, threads);
  });
  for (size_t i = 0; i < bounds_.size(); ++i) {
    if (!(bounds_[i] >= 0)) bounds_[i] = default_bound(dtype, values_[i], precision);
  }
}

void Expected::ask_reference(const HostData& data, size_t first, size_t count,
                             AicfPrecision precision, size_t threads) {
  const AicfOpDesc& op = layout_->op();
  const Binding binding = data.binding();
  Message message;
  const AicfCall call = message.attach(binding.call());
  const AicfReferenceQuery query{.struct_size = AICF_REFERENCE_QUERY_SIZE,
                                 .operand = *layout_->buffers()[buffer_].result,
                                 .count = count,
                                 .indices = &positions_[first],
                                 .values = &values_[first],
                                 .error_bounds = &bounds_[first],
                                 .precision = precision};
  if (op.reference == nullptr) {
    return answer_by_decomposition(layout_->definition(), call, query, threads);
  }
  const OpWork work(op, "reference");
  const Status status = op.reference(op.user_data, &call, &query);
  if (status == AICF_OK) return;
  const std::string why = fmt::format("the reference of {} failed: {}", op.name, message.str());
  if (status == AICF_NOT_IMPLEMENTED) throw NoTestData(AICF_ERROR, why);
  throw base::Error(AICF_ERROR, why);
}

std::vector<uint64_t> Expected::offsets() const {
  const Buffer& buffer = layout_->buffers()[buffer_];
  const TensorDesc& tensor = buffer.tensor;
  const int bits = base::dtype_bits(tensor.dtype);
  std::vector<uint64_t> offsets;
  offsets.reserve(positions_.size());
  for (const int64_t position : positions_) {
    const int64_t offset = tensor.contiguous != 0
                               ? position
                               : base::offset_of(tensor, base::shape_of(tensor), position);
    offsets.push_back(buffer.placement.origin + (offset * bits >> 3));
  }
  return offsets;
}

std::vector<std::byte> Expected::gather(const std::byte* base) const {
  const size_t size = gathered_size(layout_->buffers()[buffer_].tensor.dtype);
  std::vector<std::byte> elements(positions_.size() * size);
  std::byte* next = elements.data();
  for (const uint64_t offset : offsets()) next = std::copy_n(base + offset, size, next);
  return elements;
}

double Expected::value_in(std::span<const std::byte> elements, size_t index) const {
  const TensorDesc& tensor = layout_->buffers()[buffer_].tensor;
  const int64_t half = base::dtype_size(tensor.dtype) == 0
                           ? base::offset_of(tensor, base::shape_of(tensor), positions_[index]) & 1
                           : 0;
  return base::load_element(tensor.dtype, &elements[index * gathered_size(tensor.dtype)], half);
}

std::vector<size_t> Expected::wrong_in(std::span<const std::byte> elements) const {
  const AicfDtype dtype = layout_->buffers()[buffer_].tensor.dtype;
  std::vector<size_t> wrong;
  for (size_t i = 0; i < positions_.size(); ++i) {
    const double got = value_in(elements, i);
    if (!matches(dtype, got, values_[i], bounds_[i])) wrong.push_back(i);
  }
  return wrong;
}

double Expected::relative_error(std::span<const std::byte> elements) const {
  double errors = 0;
  double sizes = 0;
  for (const size_t i : wrong_in(elements)) {
    errors += std::abs(value_in(elements, i) - values_[i]);
    sizes += std::abs(values_[i]);
  }
  return errors == 0 ? 0 : errors / sizes;
}

std::optional<Mismatch> Expected::compare(std::span<const std::byte> elements,
                                          std::byte poison) const {
  const std::vector<size_t> wrong = wrong_in(elements);
  if (wrong.empty()) return std::nullopt;
  const Buffer& buffer = layout_->buffers()[buffer_];
  const size_t size = gathered_size(buffer.tensor.dtype);
  const size_t first = wrong.front();
  return Mismatch{
      .operand = layout_->op().operands[*buffer.result]->name,
      .coordinates = coordinates_of(buffer.tensor, positions_[first]),
      .got = value_in(elements, first),
      .expected = values_[first],
      .bound = bounds_[first],
      .unwritten = !buffer.input && !first_other_than(elements.subspan(first * size, size), poison),
      .wrong = wrong.size(),
      .compared = positions_.size()};
}

int64_t affordable_elements(const Buffer& result, double flops, double work) {
  constexpr double kWorkPerElement = 32;  // what finding and comparing one element costs
  const auto elements =
      static_cast<double>(std::max<int64_t>(1, base::element_count(result.tensor)));
  return static_cast<int64_t>(work / (kWorkPerElement + flops / 2 / elements));
}

}  // namespace aicf::harness
