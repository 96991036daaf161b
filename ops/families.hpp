// The built-in ops, by the file that defines them.
#pragma once

#include <aicf/builtin_ops.h>

#include <aicf/sdk/op.hpp>
#include <memory>
#include <vector>

namespace aicf::ops {

using OpList = std::vector<std::shared_ptr<const AicfOpDesc>>;

void add_elementwise_ops(OpList& ops);
void add_gemm_op(OpList& ops);
void add_reduce_op(OpList& ops);
void add_softmax_op(OpList& ops);
void add_norm_ops(OpList& ops);

constexpr sdk::OperandInfo kOut{"out", AICF_ROLE_OUT};
constexpr sdk::OperandInfo kAliasableX{"x", AICF_ROLE_IN, AICF_OPERAND_MAY_ALIAS};

/// The sizes of an op that treats its input as independent rows.
inline std::vector<sdk::SizeInfo> row_sizes() { return {{"rows", AICF_SIZE_BATCH}, {"length"}}; }

}  // namespace aicf::ops
