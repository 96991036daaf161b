#include "ops.hpp"

#include <aicf/builtin_ops.h>

namespace aicf::jit {
namespace {

template <class T>
T field(const sdk::Call& call, size_t offset) {
  T value{};
  std::memcpy(&value, static_cast<const char*>(call.raw().attr) + offset, sizeof value);
  return value;
}

std::vector<BuiltInOp> all_ops() {
  const Attribute eps{"eps", AICF_ATTR_FLOAT, offsetof(AicfNormAttr, eps)};
  return {
      {"add", {"a", "b"}, 2},
      {"sub", {"a", "b"}, 2},
      {"mul", {"a", "b"}, 2},
      {"relu", {"x"}, 1},
      {"silu", {"x"}, 1},
      {"gelu",
       {"x"},
       1,
       {{"approximate", AICF_ATTR_ENUM, offsetof(AicfGeluAttr, approximate), {"none", "tanh"}}}},
      {"cast", {"x"}, 1, {{"dtype", AICF_ATTR_DTYPE, offsetof(AicfCastAttr, dtype)}}},
      {"gemm",
       {"a", "b", "c", "bias", "a_scale", "b_scale"},
       2,
       {{"alpha", AICF_ATTR_FLOAT, offsetof(AicfGemmAttr, alpha)},
        {"beta", AICF_ATTR_FLOAT, offsetof(AicfGemmAttr, beta)},
        {"activation",
         AICF_ATTR_ENUM,
         offsetof(AicfGemmAttr, activation),
         {"none", "relu", "gelu", "gelu_tanh", "silu"}},
        {"out_dtype", AICF_ATTR_DTYPE, offsetof(AicfGemmAttr, out_dtype)},
        {"allow_tf32", AICF_ATTR_BOOL, offsetof(AicfGemmAttr, allow_tf32)}}},
      {"reduce",
       {"x"},
       1,
       {{"kind", AICF_ATTR_ENUM, offsetof(AicfReduceAttr, kind), {"sum", "mean", "max", "min"}},
        {"axis", AICF_ATTR_INT, offsetof(AicfReduceAttr, axis)},
        {"keepdim", AICF_ATTR_BOOL, offsetof(AicfReduceAttr, keepdim)}}},
      {"softmax", {"x"}, 1, {{"axis", AICF_ATTR_INT, offsetof(AicfSoftmaxAttr, axis)}}},
      {"rms_norm", {"x", "weight"}, 1, {eps}},
      {"layer_norm", {"x", "weight", "bias"}, 1, {eps}}};
}

}  // namespace

int64_t Attribute::integer(const sdk::Call& call) const {
  if (type != AICF_ATTR_INT) return field<int32_t>(call, offset);
  const auto axis = field<int64_t>(call, offset);  // the only kind of 64-bit attribute
  if (axis == AICF_ABSENT) return 0;
  return axis < 0 ? axis : axis - std::max(call.input(0).ndim, 1);
}

double Attribute::real(const sdk::Call& call) const { return field<double>(call, offset); }

const BuiltInOp* built_in_op(std::string_view name) {
  if (split(name, '.').size() > 1) return nullptr;
  static const std::vector<BuiltInOp> ops = all_ops();
  Names names;
  for (const BuiltInOp& op : ops) names.push_back(op.name);
  return &ops[choose(name, names, "op")];
}

}  // namespace aicf::jit
