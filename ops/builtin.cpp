#include "ops/builtin.hpp"

#include "ops/families.hpp"

namespace aicf::ops {
namespace {

struct Table {
  OpList owned;
  std::vector<const AicfOpDesc*> descriptors;

  Table() {
    add_elementwise_ops(owned);
    add_gemm_op(owned);
    add_reduce_op(owned);
    add_softmax_op(owned);
    add_norm_ops(owned);
    for (const auto& op : owned) descriptors.push_back(op.get());
  }
};

}  // namespace

std::span<const AicfOpDesc* const> builtin_ops() {
  // Never destroyed, since a context may still be in use while the process exits.
  static const Table& table = *new Table;
  return table.descriptors;
}

}  // namespace aicf::ops
