// An op's signature, read from text. The SDK reference has the grammar, and match.hpp applies it.
//
//   x: T[..., length], weight?: T[length], eps: float = 1e-5 runtime -> out: T[..., length];
//   rows = count(...); sizes(rows, length); varying(rows); flops = 4 * rows * length
#pragma once

#include <aicf/base/dtype.hpp>
#include <aicf/base/expression.hpp>
#include <cstring>

namespace aicf::base {

/// Bit i stands for dtype i.
using DtypeSet = uint32_t;

constexpr bool has_dtype(DtypeSet set, int64_t dtype) {
  return dtype > 0 && dtype < 32 && (set >> dtype & 1) != 0;
}

inline std::vector<std::string> dtype_names(DtypeSet set) {
  std::vector<std::string> names;
  for (AicfDtype dtype = AICF_F64; dtype_bits(dtype) != 0; ++dtype) {
    if (has_dtype(set, dtype)) names.emplace_back(dtype_name(dtype));
  }
  return names;
}

struct Signature {
  /// The `number` of each name in an expression is its place in `names`.
  struct Name {
    enum class Kind {
      kLength,     // an input's shape gives it
      kDtype,      // an input's dtype gives it
      kOperand,    // 1 if that input is present
      kAttribute,  // an integer, bool, enum or dtype
      kDefined,    // by `value`, or if there is none by the op's `infer`
      kCount       // count(...)
    };
    std::string text;
    Kind kind;
    size_t index = 0;     // of the operand or attribute
    DtypeSet dtypes = 0;  // if it stands for a dtype: those that it may be
    std::optional<Expression> value{};
  };

  struct Length {
    Expression value;
    bool may_be_one = false;
  };

  struct Operand {
    std::string name;
    std::string text{};  // "T[b, #m]"
    AicfRole role = AICF_ROLE_IN;
    uint32_t flags = 0;  // AICF_OPERAND_*
    DtypeSet dtypes = 0;
    std::optional<size_t> dtype_name{};  // in `names`, where it has one
    bool has_any_shape = false;          // [?]: the op's `infer` decides
    bool has_batch = false;              // "..." stands before its lengths
    bool batch_broadcasts = false;
    bool broadcasts = false;  // any length may be 1, and leading ones may be left out
    std::vector<Length> lengths{};

    [[nodiscard]] bool is_optional() const { return (flags & AICF_OPERAND_OPTIONAL) != 0; }
    /// The 4-bit dtype that an array of bytes stands for here, if any.
    [[nodiscard]] AicfDtype pairs_in_bytes() const {
      for (const AicfDtype narrow : {AICF_U4, AICF_I4, AICF_F4E2M1}) {
        if (has_dtype(dtypes, narrow) && !has_dtype(dtypes, AICF_U8)) return narrow;
      }
      return AICF_DTYPE_NONE;
    }
  };

  struct Attribute {
    std::string name;
    AicfAttrType type = AICF_ATTR_INT;
    uint32_t offset = 0;
    uint32_t flags = 0;  // AICF_ATTR_*
    std::vector<std::string> enum_names{};
  };

  struct Condition {
    Expression holds;
    std::string why{};  // empty: the expression says it
  };

  struct Size {
    size_t name;
    bool varies = false;  // with the batch
  };

  std::vector<Name> names;        // a definition comes after those that it uses
  std::vector<Operand> operands;  // the inputs, and then the outputs
  size_t input_count = 0;
  std::vector<Attribute> attributes;
  std::vector<uint64_t> default_attr;  // the struct; empty if there are no attributes
  std::vector<Condition> conditions;
  std::vector<Size> sizes;

  /// Rejects a mistake with the place at which it stands.
  static Signature parse(std::string_view text);

  [[nodiscard]] std::optional<size_t> find(std::string_view name) const {
    const auto found = std::ranges::find(names, name, &Name::text);
    return found == names.end() ? std::nullopt : std::optional<size_t>(found - names.begin());
  }
};

}  // namespace aicf::base

#include <aicf/base/signature_parser.hpp>
