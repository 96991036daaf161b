// Host operands that lie against pages which cannot be read, so that a stray read is a fault.
#pragma once

#include <memory>
#include <optional>
#include <vector>

#include "harness/data/host_data.hpp"
#include "platform/address_range.hpp"

namespace aicf::harness {

/// It keeps its memory from case to case.
class Fence {
 public:
  enum class Side { start, end };

  /// A call on copies of the inputs, valid until the next. Each operand and the workspace, or
  /// `only` one buffer, is as near to a guard page on that side as its alignment allows.
  AicfCall place(const HostData& data, uint64_t workspace_size, Side side,
                 std::optional<size_t> only);

 private:
  struct Field {
    std::unique_ptr<platform::AddressRange> range;
    std::span<std::byte> open;
  };

  std::span<std::byte> field(size_t index, size_t bytes);

  std::vector<Field> fields_;
  std::optional<Binding> binding_;
};

}  // namespace aicf::harness
