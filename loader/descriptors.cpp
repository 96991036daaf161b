#include "loader/descriptors.hpp"

#include <algorithm>
#include <cstring>
#include <set>
#include <span>

#include "formats/attributes.hpp"
#include "formats/error.hpp"
#include "formats/names.hpp"
#include "formats/op_facts.hpp"
#include "formats/text.hpp"

namespace aicf::loader {
namespace {

using base::quote;
using formats::reject;

constexpr size_t kMaxNameLength = 64;
constexpr uint32_t kMaxOperands = 64;
constexpr uint32_t kMaxTactics = 16;
constexpr uint32_t kMaxListLength = 1 << 20;  // beyond this, a count is taken to be garbage

/// Copies the fields that both sides know. Those up to `required_size` must be among them.
template <class Struct>
Struct copy_sized(const Struct* original, uint32_t host_size, uint32_t required_size,
                  std::string_view what) {
  if (original == nullptr) reject("{} is null", what);
  uint32_t size = 0;
  std::memcpy(&size, original, sizeof size);
  if (size < required_size) {
    reject("{} has struct_size {}, and it must be at least {}", what, size, required_size);
  }
  Struct copy{};
  std::memcpy(&copy, original, std::min(size, host_size));
  copy.struct_size = host_size;
  return copy;
}

template <class Element>
std::span<const Element* const> checked_list(const Element* const* list, uint32_t count,
                                             std::string_view what) {
  if (count > kMaxListLength) reject("it claims {} {}", count, what);
  if (count != 0 && (list == nullptr || std::count(list, list + count, nullptr) != 0)) {
    reject("it claims {} {}, but the list or an entry is null", count, what);
  }
  return {list, count};
}

void check_name(const char* name, std::string_view punctuation, std::string_view what) {
  if (name == nullptr) reject("{} is null", what);
  const std::string_view text = name;
  const bool valid = std::ranges::all_of(text, [&](char c) {
    return base::is_identifier({&c, 1}) || (c >= '0' && c <= '9') ||
           punctuation.find(c) != std::string_view::npos;
  });
  if (!valid || text.empty() || text.size() > kMaxNameLength) {
    reject("{} {} must be 1 to {} letters, digits and characters of \"_{}\"", what, quote(text),
           kMaxNameLength, punctuation);
  }
}

void require_known(bool known, std::string_view what, int32_t value) {
  if (known) return;
  throw base::Error(AICF_NOT_IMPLEMENTED,
                    fmt::format("its {}, {}, is unknown to this version of aicf", what, value));
}

void default_to_empty(const char*& text) {
  if (text == nullptr) text = "";
}

/// Names within one op, which must differ.
class MemberNames {
 public:
  void add(const char* name) {
    if (name == nullptr || !base::is_identifier(name)) {
      reject("the name {} is not a C identifier", name == nullptr ? "null" : quote(name));
    }
    if (!names_.insert(name).second) reject("it uses the name {} twice", quote(name));
  }

 private:
  std::set<std::string_view> names_;
};

AicfOperandDesc copy_operand(const AicfOperandDesc* original, const AicfOpDesc& op) {
  const AicfOperandDesc operand = copy_sized(
      original, AICF_OPERAND_DESC_SIZE, AICF_SIZE_THROUGH(AicfOperandDesc, name), "an operand");
  require_known(operand.role >= AICF_ROLE_IN && operand.role <= AICF_ROLE_IN_OUT, "operand role",
                operand.role);
  if ((operand.flags & AICF_OPERAND_NO_NOISE) != 0 && op.fill == nullptr) {
    reject("an operand is `filled` or `index` (AICF_OPERAND_NO_NOISE), but there is no `fill`");
  }
  return operand;
}

/// The host writes to this field on behalf of callers, so it must lie within the struct.
void check_field(const AicfAttrDesc& attr, const AicfOpDesc& op) {
  const size_t size = formats::attribute_size(attr.type);
  require_known(size != 0, "attribute type", attr.type);
  if (op.default_attr == nullptr) reject("it has attributes, but `default_attr` is null");
  uint32_t struct_size = 0;
  std::memcpy(&struct_size, op.default_attr, sizeof struct_size);
  if (attr.offset < sizeof struct_size || attr.offset + size > struct_size) {
    reject(
        "attribute {} at offset {} is outside the fields of `default_attr`, whose struct_size is "
        "{}",
        quote(attr.name), attr.offset, struct_size);
  }
  if (attr.type == AICF_ATTR_ENUM &&
      checked_list(attr.enum_names, attr.num_enum_names, "enum names").empty()) {
    reject("attribute {} is an enum with no names", quote(attr.name));
  }
}

template <class Element>
std::vector<const Element*> pointers_to(const std::vector<Element>& elements) {
  std::vector<const Element*> pointers;
  pointers.reserve(elements.size());
  for (const Element& element : elements) pointers.push_back(&element);
  return pointers;
}

}  // namespace

AicfPlugin copy_plugin(const AicfPlugin* original) {
  if (original != nullptr && original->abi_major != AICF_ABI_MAJOR) {
    reject("it was built for ABI {}.{}, and this aicf has ABI {}.{}; rebuild it against this one",
           original->abi_major, original->abi_minor, AICF_ABI_MAJOR, AICF_ABI_MINOR);
  }
  AicfPlugin plugin =
      copy_sized(original, AICF_PLUGIN_SIZE, AICF_SIZE_THROUGH(AicfPlugin, init), "its descriptor");
  check_name(plugin.name, "-", "its name");
  if (plugin.init == nullptr) reject("its `init` is null");
  default_to_empty(plugin.description);
  return plugin;
}

AicfInstance copy_instance(const AicfInstance* original) {
  const AicfInstance instance = copy_sized(
      original, AICF_INSTANCE_SIZE, AICF_SIZE_THROUGH(AicfInstance, variants), "its instance");
  checked_list(instance.variants, instance.num_variants, "variants");
  checked_list(instance.ops, instance.num_ops, "ops");
  return instance;
}

VariantCopy::VariantCopy(const AicfKernelVariant* original, std::string_view plugin_name)
    : descriptor(copy_sized(original, AICF_KERNEL_VARIANT_SIZE,
                            AICF_SIZE_THROUGH(AicfKernelVariant, launch), "a variant")) {
  KernelVariant& variant = descriptor;
  check_name(variant.name, "-.", "a variant's name");
  id = fmt::format("{}/{}", plugin_name, variant.name);
  formats::within("variant " + id, [&] {
    if (variant.op == nullptr) reject("its `op` is null");
    if (variant.supported == nullptr) reject("its `supported` is null");
    if (variant.num_tactics > kMaxTactics)
      reject("it has {} tactics, and the limit is {}", variant.num_tactics, kMaxTactics);
    if (variant.launch == nullptr) reject("its `launch` is null");
    checked_list(variant.samples, variant.num_samples, "samples");
    require_known(variant.device_kind == AICF_DEVICE_CPU || variant.device_kind == AICF_DEVICE_CUDA,
                  "device kind", variant.device_kind);
    require_known(
        variant.precision >= AICF_PRECISION_FULL && variant.precision <= AICF_PRECISION_BF16,
        "precision", variant.precision);
  });
  variant.op_version = std::max(variant.op_version, 1U);
  default_to_empty(variant.understands);
  default_to_empty(variant.fingerprint);
}

OpCopy::OpCopy(const AicfOpDesc* original)
    : descriptor_(
          copy_sized(original, AICF_OP_DESC_SIZE, AICF_SIZE_THROUGH(AicfOpDesc, infer), "an op")) {
  check_name(descriptor_.name, "-.", "an op's name");
  formats::within(fmt::format("op {}", descriptor_.name), [&] {
    const std::string_view name = descriptor_.name;
    if (name.find('.') == std::string_view::npos || name.starts_with('.') || name.ends_with('.')) {
      reject("a plugin's op is named vendor.op; bare names are reserved for built-in ops");
    }
    if (descriptor_.infer == nullptr) reject("its `infer` is null");
    checked_list(descriptor_.samples, descriptor_.num_samples, "samples");
    copy_members();
    descriptor_.operands = (operand_pointers_ = pointers_to(operands_)).data();
    descriptor_.attrs = (attr_pointers_ = pointers_to(attrs_)).data();
    descriptor_.sizes = (size_pointers_ = pointers_to(sizes_)).data();
    copy_formats();
    formats::signature_of(descriptor_);
  });
  descriptor_.version = std::max(descriptor_.version, 1U);
  default_to_empty(descriptor_.description);
}

void OpCopy::copy_formats() {
  const std::vector<const AicfOperandDesc*> inputs = formats::inputs_of(descriptor_);
  for (const auto* original :
       checked_list(descriptor_.formats, descriptor_.num_formats, "formats")) {
    const AicfFormatDesc& format = formats_.emplace_back(copy_sized(
        original, AICF_FORMAT_DESC_SIZE, AICF_SIZE_THROUGH(AicfFormatDesc, unpack), "a format"));
    check_name(format.name, "-.", "a format's name");
    if (format.id == AICF_FORMAT_STRIDED || format.input >= inputs.size() ||
        inputs[format.input]->role != AICF_ROLE_IN || format.size == nullptr ||
        format.pack == nullptr || format.unpack == nullptr) {
      reject(
          "the format {} needs an id above 0, an input that is only read, and its three functions",
          quote(format.name));
    }
  }
  descriptor_.formats = (format_pointers_ = pointers_to(formats_)).data();
}

void OpCopy::copy_members() {
  AicfOpDesc& op = descriptor_;
  if (op.num_operands > kMaxOperands) {
    reject("it has {} operands, and the limit is {}", op.num_operands, kMaxOperands);
  }
  MemberNames names;
  for (const AicfOperandDesc* operand : checked_list(op.operands, op.num_operands, "operands")) {
    names.add(operands_.emplace_back(copy_operand(operand, op)).name);
  }
  if (std::ranges::count(operands_, AICF_ROLE_IN, &AicfOperandDesc::role) ==
      std::ssize(operands_)) {
    reject("it has no out or in-out operand");
  }
  for (const AicfAttrDesc* attr : checked_list(op.attrs, op.num_attrs, "attributes")) {
    attrs_.push_back(copy_sized(attr, AICF_ATTR_DESC_SIZE, AICF_SIZE_THROUGH(AicfAttrDesc, offset),
                                "an attribute"));
    names.add(attrs_.back().name);
    check_field(attrs_.back(), op);
  }
  if (attrs_.empty()) op.default_attr = nullptr;
  MemberNames size_names;
  for (const AicfSizeDesc* size : checked_list(op.sizes, op.num_sizes, "sizes")) {
    sizes_.push_back(
        copy_sized(size, AICF_SIZE_DESC_SIZE, AICF_SIZE_THROUGH(AicfSizeDesc, name), "a size"));
    size_names.add(sizes_.back().name);
  }
}

}  // namespace aicf::loader
