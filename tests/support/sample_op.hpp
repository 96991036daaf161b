// An op with every kind of operand and attribute, which computes nothing.
#pragma once

#include <aicf/sdk/op.hpp>

namespace aicf::test {

struct SampleAttr {
  uint32_t struct_size = sizeof(SampleAttr);
  int32_t flag = 0;
  int64_t axis = AICF_ABSENT;
  double alpha = 1;
  int32_t mode = 0;
  AicfDtype dtype = AICF_DTYPE_NONE;
  AicfIntList order{};
};

/// Its inputs are a, b, [c], [bias] and its outputs are out and stats.
inline const AicfOpDesc& sample_op() {
  struct Nothing {
    void infer(const sdk::Call& /*call*/, sdk::Inference& /*result*/) const {}
  };
  static const SampleAttr defaults;
  static const auto op = sdk::make_op(
      Nothing{},
      {.name = "test.op",
       .operands = {{"a"},
                    {"out", AICF_ROLE_OUT},
                    {"b", AICF_ROLE_IN_OUT},
                    {"c", AICF_ROLE_IN, AICF_OPERAND_OPTIONAL},
                    {"bias", AICF_ROLE_IN, AICF_OPERAND_OPTIONAL},
                    {"stats", AICF_ROLE_OUT}},
       .attrs = {{"flag", AICF_ATTR_BOOL, offsetof(SampleAttr, flag)},
                 {"axis", AICF_ATTR_INT, offsetof(SampleAttr, axis)},
                 {"alpha", AICF_ATTR_FLOAT, offsetof(SampleAttr, alpha)},
                 {"mode", AICF_ATTR_ENUM, offsetof(SampleAttr, mode), 0, {"none", "relu", "gelu"}},
                 {"dtype", AICF_ATTR_DTYPE, offsetof(SampleAttr, dtype)},
                 {"order", AICF_ATTR_INT_LIST, offsetof(SampleAttr, order)}},
       .default_attr = &defaults,
       .sizes = {{"rows", AICF_SIZE_BATCH}}});
  return *op;
}

}  // namespace aicf::test
