#include "harness/check/fence.hpp"

#include <aicf/base/portable.hpp>

namespace aicf::harness {
namespace {

/// So wide that reading a whole row too many lands in it.
constexpr size_t kClosedBytes = size_t{16} << 20;
/// Between a guard page and an operand that is not to be tested.
constexpr size_t kClearance = platform::AddressRange::kPage;

/// The first offset from `offset` on, in steps of `direction`, whose alignment is exactly that.
size_t with_alignment(size_t offset, size_t alignment, int direction) {
  const size_t period = std::min<size_t>(2 * alignment, AICF_MAX_ALIGNMENT);
  while (offset % period != alignment % period) offset += direction;
  return offset;
}

}  // namespace

std::span<std::byte> Fence::field(size_t index, size_t bytes) {
  if (fields_.size() <= index) fields_.resize(index + 1);
  Field& field = fields_[index];
  if (field.open.size() < bytes + 3 * kClearance) {
    const size_t size = base::round_up(2 * bytes + 3 * kClearance, platform::AddressRange::kPage);
    field = {};
    field.range = platform::AddressRange::of({AICF_DEVICE_CPU, 0}, size + 2 * kClosedBytes);
    field.range->open(kClosedBytes, size);
    field.open = {field.range->data() + kClosedBytes, size};
  }
  return field.open;
}

AicfCall Fence::place(const HostData& data, uint64_t workspace_size, Side side,
                      std::optional<size_t> only) {
  // The address for `origin` in a placement.
  const auto locate = [&](size_t index, const Placement& placement, size_t alignment) {
    const std::span<std::byte> open = field(index, placement.end - placement.begin);
    const size_t clearance = only && *only != index ? kClearance : 0;
    return open.data() +
           (side == Side::start
                ? with_alignment(clearance + placement.origin - placement.begin, alignment, 1)
                : with_alignment(open.size() - clearance - (placement.end - placement.origin),
                                 alignment, -1));
  };
  std::vector<std::byte*> bases;
  for (const Buffer& buffer : data.layout().buffers()) {
    const Placement& placement = buffer.placement;
    const size_t index = bases.size();
    bases.push_back(locate(index, placement, buffer.tensor.alignment) - placement.origin);
    if (!buffer.input) continue;
    std::copy_n(data.image(index).bytes.data() + placement.begin, placement.end - placement.begin,
                bases.back() + placement.begin);
  }
  AicfCall call = binding_.emplace(data.layout(), bases).call();
  call.workspace = locate(bases.size(), {.end = workspace_size}, AICF_MAX_ALIGNMENT);
  call.workspace_size = workspace_size;
  return call;
}

}  // namespace aicf::harness
