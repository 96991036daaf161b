// Turns a C++ class into an op's descriptor:
//
//   struct Square {
//     void reference(const Call& call, const Reference& query) const;
//     // Each of these is optional.
//     void infer(const Call& call, Inference& result) const;  // what the signature leaves open
//     void fill(const Call& call, uint32_t input, uint64_t seed) const;
//     void poison_unread(const Call& call) const;
//     void cost(const Call& call, Inference& result) const;
//   };
//
//   plugin.add_op(make_op(Square{}, {.name = "vendor.square",
//                                    .signature = "x: T[...] -> out: T[...]"}));
//
// Each function follows the rules of its namesake in AicfOpDesc, and reports failure by throwing.
#pragma once

#include <aicf/abi.h>

#include <aicf/base/match.hpp>
#include <aicf/base/random.hpp>
#include <aicf/sdk/call.hpp>
#include <aicf/sdk/tensor.hpp>
#include <initializer_list>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <utility>
#include <vector>

namespace aicf::sdk {

using base::broadcast;
using base::broadcasts_to;
using base::length_product;
using base::lengths_match;
using base::Random;
using base::Shape;
using base::shape_text;
using base::tensor_text;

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

struct FormatInfo {
  uint32_t id;
  const char* name;
  uint32_t input;
  uint64_t (*size)(const TensorDesc& tensor) noexcept;
  void (*pack)(const TensorDesc& strided, void* packed) noexcept;
  void (*unpack)(const TensorDesc& strided, const void* packed) noexcept;
};

struct OpInfo {
  const char* name;
  const char* description = "";
  // These four are for an op without a signature, whose `infer` then does all the work.
  std::vector<OperandInfo> operands{};
  std::vector<AttrInfo> attrs{};
  const void* default_attr = nullptr;  // static too
  std::vector<SizeInfo> sizes{};
  const char* signature = nullptr;
  const char* decomposition = nullptr;
  std::vector<FormatInfo> formats{};
  std::vector<const char*> samples{};
  uint32_t version = 1;
};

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

/// Whether `fill` is to make data for timing, rather than for finding bugs.
inline bool wants_typical_data(const Call& call) {
  return (call.raw().flags & AICF_CALL_TYPICAL_DATA) != 0;
}

/// For `fill` and `cost`: an input whose values are at hand, or else null.
inline const TensorDesc* input_with_data(const Call& call, uint32_t index) {
  const TensorDesc* tensor = call.optional_input(index);
  return tensor != nullptr && tensor->data != nullptr ? tensor : nullptr;
}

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
    if (info_.signature != nullptr) read_signature();
    for (FormatInfo& format : info_.formats) formats_.add(describe(format));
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
    descriptor.user_data = this;
    descriptor.signature = info_.signature;
    descriptor.decomposition = info_.decomposition;
    descriptor.formats = formats_.pointers.data();
    descriptor.num_formats = count(info_.formats);
  }

  /// All that the signature says of a call, if there is one.
  void infer(const AicfCall& call, AicfInference& result) const {
    if (!signature_) return;
    const base::Match match(*signature_, call);
    match.check();
    uint32_t output = 0;
    for (const auto& operand : std::span(signature_->operands).subspan(signature_->input_count)) {
      if (!operand.has_any_shape) {
        Inference(result).set_output(match.dtype_of(operand), match.shape_of(operand), output);
      }
      ++output;
    }
    int64_t* size = result.sizes;
    for (const auto& named : signature_->sizes) {
      *size++ = match.name(named.name).value.value_or(AICF_UNKNOWN_LENGTH);
    }
    const auto amount = [&](const char* name) {
      const auto place = signature_->find(name);
      return static_cast<double>(place ? match.name(*place).value.value_or(0) : 0);
    };
    result.flops = amount("flops");
    result.bytes = amount("bytes");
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

  void read_signature() {
    if (!info_.operands.empty() || !info_.attrs.empty() || !info_.sizes.empty()) {
      base::reject(info_.name, " has a signature, which gives its operands, attributes and sizes");
    }
    try {
      signature_ = base::Signature::parse(info_.signature);
    } catch (const Error& error) {
      base::reject("the signature of ", info_.name, ": ", error.what());
    }
    for (const auto& operand : signature_->operands) {
      info_.operands.push_back({operand.name.c_str(), operand.role, operand.flags});
    }
    for (const auto& attr : signature_->attributes) {
      info_.attrs.push_back({attr.name.c_str(), attr.type, attr.offset, attr.flags});
      for (const auto& name : attr.enum_names)
        info_.attrs.back().enum_names.push_back(name.c_str());
    }
    for (const auto& size : signature_->sizes) {
      info_.sizes.push_back(
          {signature_->names[size.name].text.c_str(), size.varies ? uint32_t{AICF_SIZE_BATCH} : 0});
    }
    if (!info_.attrs.empty()) info_.default_attr = signature_->default_attr.data();
  }

  static AicfFormatDesc describe(FormatInfo& format) {
    return {AICF_FORMAT_DESC_SIZE,
            format.id,
            format.name,
            format.input,
            &format,
            [](void* self, const TensorDesc* tensor) {
              return static_cast<FormatInfo*>(self)->size(*tensor);
            },
            [](void* self, const TensorDesc* strided, void* packed) {
              static_cast<FormatInfo*>(self)->pack(*strided, packed);
            },
            [](void* self, const TensorDesc* strided, const void* packed) {
              static_cast<FormatInfo*>(self)->unpack(*strided, packed);
            }};
  }

  OpInfo info_;
  std::optional<base::Signature> signature_;
  PointerArray<AicfFormatDesc> formats_;
  PointerArray<AicfOperandDesc> operands_;
  PointerArray<AicfAttrDesc> attrs_;
  PointerArray<AicfSizeDesc> sizes_;
};

template <class Op>
struct OpFunctions {
  template <class Body>
  static Status with_op(void* self, const AicfCall* call, Body&& body) {
    const auto& op = *static_cast<const Op*>(static_cast<const OpStorage*>(self)->op.get());
    return guarded(call->message, call->message_size, [&] { body(op, Call(*call)); });
  }

  static Status AICF_CALL infer(void* self, const AicfCall* raw, AicfInference* result) {
    return with_op(self, raw, [&]([[maybe_unused]] const Op& op, const Call& call) {
      static_cast<const OpStorage*>(self)->infer(call.raw(), *result);
      if constexpr (requires { &Op::infer; }) {
        Inference inference(*result);
        op.infer(call, inference);
      }
    });
  }
  static Status AICF_CALL reference(void* self, const AicfCall* raw,
                                    const AicfReferenceQuery* query) {
    return with_op(self, raw,
                   [&](const Op& op, const Call& call) { op.reference(call, Reference(*query)); });
  }
  static Status AICF_CALL fill(void* self, const AicfCall* raw, uint32_t input, uint64_t seed) {
    return with_op(self, raw, [&](const Op& op, const Call& call) { op.fill(call, input, seed); });
  }
  static Status AICF_CALL cost(void* self, const AicfCall* raw, AicfInference* result) {
    Inference inference(*result);
    return with_op(self, raw, [&](const Op& op, const Call& call) { op.cost(call, inference); });
  }
  static Status AICF_CALL poison_unread(void* self, const AicfCall* raw) {
    return with_op(self, raw, [&](const Op& op, const Call& call) { op.poison_unread(call); });
  }
};

}  // namespace detail

/// The descriptor of `op`, for Plugin::add_op. It owns all that it points at.
template <class Op>
std::shared_ptr<const AicfOpDesc> make_op(Op op, OpInfo info) {
  const auto storage = std::make_shared<detail::OpStorage>(std::move(info));
  storage->op = std::make_shared<Op>(std::move(op));
  AicfOpDesc& descriptor = storage->descriptor;
  descriptor.infer = detail::OpFunctions<Op>::infer;
  if constexpr (requires { &Op::reference; }) {
    descriptor.reference = detail::OpFunctions<Op>::reference;
  }
  if constexpr (requires { &Op::fill; }) descriptor.fill = detail::OpFunctions<Op>::fill;
  if constexpr (requires(const Call& call, Inference& result) { op.cost(call, result); })
    descriptor.cost = detail::OpFunctions<Op>::cost;
  if constexpr (requires { &Op::poison_unread; }) {
    descriptor.poison_unread = detail::OpFunctions<Op>::poison_unread;
  }
  return {storage, &descriptor};
}

}  // namespace aicf::sdk
