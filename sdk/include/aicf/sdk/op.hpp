// Turns a C++ class into an op's descriptor:
//
//   struct Square {
//     void infer(const Call& call, Inference& result) const;
//     void reference(const Call& call, const Reference& query) const;      // optional
//     void fill(const Call& call, uint32_t input, uint64_t seed) const;    // optional
//   };
//
//   plugin.add_op(make_op(Square{}, {.name = "vendor.square", .operands = {...}}));
//
// Each function follows the rules of its namesake in AicfOpDesc, and reports failure by throwing.
#pragma once

#include <aicf/abi.h>

#include <aicf/sdk/call.hpp>
#include <aicf/sdk/tensor.hpp>
#include <initializer_list>
#include <memory>
#include <span>
#include <string>
#include <utility>
#include <vector>

namespace aicf::sdk {

// What an op says of itself. The ABI's descriptors describe each field. All strings are static.

struct OperandInfo {
  const char* name;
  AicfRole role = AICF_ROLE_IN;
  uint32_t flags = 0;
};

struct AttrInfo {
  const char* name;
  AicfAttrType type;
  size_t offset;
  uint32_t flags = 0;
  std::vector<const char*> enum_names{};
};

struct SizeInfo {
  const char* name;
  uint32_t flags = 0;
};

struct OpInfo {
  const char* name;
  const char* description = "";
  std::vector<OperandInfo> operands{};
  std::vector<AttrInfo> attrs{};
  const void* default_attr = nullptr;  // static too
  std::vector<SizeInfo> sizes{};
  std::vector<const char*> samples{};
  uint32_t version = 1;
};

/// What `infer` throws to refuse a call.
inline Error invalid(const std::string& message) { return {AICF_INVALID_ARGUMENT, message}; }

/// Whether two lengths can be equal, when either may be unknown.
constexpr bool lengths_match(int64_t a, int64_t b) {
  return a == b || a == AICF_UNKNOWN_LENGTH || b == AICF_UNKNOWN_LENGTH;
}

/// "[64,?]", for messages.
inline std::string shape_text(std::span<const int64_t> shape) {
  std::string text;
  for (const int64_t length : shape) {
    if (!text.empty()) text += ',';
    text += length == AICF_UNKNOWN_LENGTH ? "?" : std::to_string(length);
  }
  return '[' + text + ']';
}

/// "bf16[64,?]", for messages.
inline std::string tensor_text(const TensorDesc& tensor) {
  return std::string(dtype_name(tensor.dtype)) + shape_text(shape_of(tensor));
}

/// The product of some lengths, which is unknown if one of them is and none is 0.
inline int64_t length_product(std::span<const int64_t> lengths) {
  if (std::ranges::count(lengths, 0) != 0) return 0;
  if (std::ranges::count(lengths, AICF_UNKNOWN_LENGTH) != 0) return AICF_UNKNOWN_LENGTH;
  int64_t product = 1;
  for (const int64_t length : lengths) {
    if (product > INT64_MAX / length) throw invalid(shape_text(lengths) + " has too many elements");
    product *= length;
  }
  return product;
}

/// Takes the answers of `infer`.
class Inference {
 public:
  explicit Inference(AicfInference& result) : result_(&result) {}

  void set_output(AicfDtype dtype, std::span<const int64_t> shape, uint32_t output = 0) {
    const int64_t scalar = 1;  // a shape is never null
    result_->set_output(result_->self, output, dtype, static_cast<int32_t>(shape.size()),
                        shape.empty() ? &scalar : shape.data());
  }
  /// One value for each of OpInfo::sizes.
  void set_sizes(std::initializer_list<int64_t> sizes) { std::ranges::copy(sizes, result_->sizes); }
  /// `factor` times the product of `lengths`. It stays 0 if one is unknown.
  void set_flops(double factor, std::initializer_list<int64_t> lengths) {
    result_->flops = cost(factor, lengths);
  }
  /// Likewise, for an op that does not move each of its operands once.
  void set_bytes(double factor, std::initializer_list<int64_t> lengths) {
    result_->bytes = cost(factor, lengths);
  }

 private:
  static double cost(double factor, std::initializer_list<int64_t> lengths) {
    for (const int64_t length : lengths) factor *= length < 0 ? 0 : static_cast<double>(length);
    return factor;
  }

  AicfInference* result_;
};

/// An exact result, and how far from it a correct kernel may be before it rounds to the dtype.
struct Expected {
  double value;
  double error_bound = -1;  // negative: the host's default for a few operations
};

/// A question to `reference`.
class Reference {
 public:
  explicit Reference(const AicfReferenceQuery& query) : query_(&query) {}

  /// Which result is asked for, as an index into OpInfo::operands.
  [[nodiscard]] uint32_t operand() const { return query_->operand; }
  [[nodiscard]] AicfPrecision precision() const { return query_->precision; }

  /// Answers with `expected_at(index)` for each row-major position asked, in ascending order.
  template <class Function>
  void answer(Function&& expected_at) const {
    for (uint64_t i = 0; i < query_->count; ++i) {
      const Expected expected = expected_at(query_->indices[i]);
      query_->values[i] = expected.value;
      if (query_->error_bounds != nullptr) query_->error_bounds[i] = expected.error_bound;
    }
  }

 private:
  const AicfReferenceQuery* query_;
};

namespace detail {

/// Owns an op's descriptor and the arrays that it points at.
class OpStorage {
 public:
  explicit OpStorage(OpInfo info) : info_(std::move(info)) {
    for (const OperandInfo& operand : info_.operands) {
      operands_.add({AICF_OPERAND_DESC_SIZE, operand.role, operand.name, operand.flags});
    }
    for (const AttrInfo& attr : info_.attrs) {
      attrs_.add({AICF_ATTR_DESC_SIZE, attr.type, attr.name, attr.enum_names.data(),
                  count(attr.enum_names), static_cast<uint32_t>(attr.offset), attr.flags});
    }
    for (const SizeInfo& size : info_.sizes)
      sizes_.add({AICF_SIZE_DESC_SIZE, size.flags, size.name});
    descriptor.struct_size = AICF_OP_DESC_SIZE;
    descriptor.version = info_.version;
    descriptor.name = info_.name;
    descriptor.description = info_.description;
    descriptor.num_operands = count(info_.operands);
    descriptor.num_attrs = count(info_.attrs);
    descriptor.num_sizes = count(info_.sizes);
    descriptor.num_samples = count(info_.samples);
    descriptor.operands = operands_.pointers.data();
    descriptor.attrs = attrs_.pointers.data();
    descriptor.sizes = sizes_.pointers.data();
    descriptor.samples = info_.samples.data();
    descriptor.default_attr = info_.default_attr;
  }

  AicfOpDesc descriptor{};
  std::shared_ptr<void> op;

 private:
  template <class Desc>
  struct PointerArray {
    std::vector<std::unique_ptr<Desc>> owned;
    std::vector<const Desc*> pointers;
    void add(const Desc& desc) {
      pointers.push_back(owned.emplace_back(std::make_unique<Desc>(desc)).get());
    }
  };

  static uint32_t count(const auto& list) { return static_cast<uint32_t>(list.size()); }

  OpInfo info_;
  PointerArray<AicfOperandDesc> operands_;
  PointerArray<AicfAttrDesc> attrs_;
  PointerArray<AicfSizeDesc> sizes_;
};

template <class Op>
struct OpFunctions {
  static Status AICF_CALL infer(void* op, const AicfCall* call, AicfInference* result) {
    return guarded(call->message, call->message_size, [&] {
      Inference inference(*result);
      static_cast<const Op*>(op)->infer(Call(*call), inference);
    });
  }
  static Status AICF_CALL reference(void* op, const AicfCall* call,
                                    const AicfReferenceQuery* query) {
    return guarded(call->message, call->message_size,
                   [&] { static_cast<const Op*>(op)->reference(Call(*call), Reference(*query)); });
  }
  static Status AICF_CALL fill(void* op, const AicfCall* call, uint32_t input, uint64_t seed) {
    return guarded(call->message, call->message_size,
                   [&] { static_cast<const Op*>(op)->fill(Call(*call), input, seed); });
  }
};

}  // namespace detail

/// The descriptor of `op`, for Plugin::add_op. It owns all that it points at.
template <class Op>
std::shared_ptr<const AicfOpDesc> make_op(Op op, OpInfo info) {
  const auto storage = std::make_shared<detail::OpStorage>(std::move(info));
  storage->op = std::make_shared<Op>(std::move(op));
  AicfOpDesc& descriptor = storage->descriptor;
  descriptor.user_data = storage->op.get();
  descriptor.infer = detail::OpFunctions<Op>::infer;
  if constexpr (requires { &Op::reference; }) {
    descriptor.reference = detail::OpFunctions<Op>::reference;
  }
  if constexpr (requires { &Op::fill; }) descriptor.fill = detail::OpFunctions<Op>::fill;
  return {storage, &descriptor};
}

}  // namespace aicf::sdk
