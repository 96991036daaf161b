// Validated copies of a plugin's descriptors. Each is as long as this host's struct, with zeros for
// the fields that the plugin did not know, so no reader needs AICF_HAS_FIELD. Optional strings but
// for an op's signature and decomposition are "" rather than null, and versions of 0 are 1. Strings
// and functions stay the plugin's.
#pragma once

#include <aicf/abi.h>

#include <string>
#include <string_view>
#include <vector>

namespace aicf::loader {

// These throw INVALID_ARGUMENT for a descriptor that breaks the ABI's rules, and NOT_IMPLEMENTED
// for one that uses a constant from a later version.

AicfPlugin copy_plugin(const AicfPlugin* original);
AicfInstance copy_instance(const AicfInstance* original);

struct VariantCopy {
  VariantCopy(const AicfKernelVariant* original, std::string_view plugin_name);

  KernelVariant descriptor;
  std::string id;  // PLUGIN/NAME, and #TACTIC for all but the first of its tactics
  uint32_t tactic = 0;
};

class OpCopy {
 public:
  explicit OpCopy(const AicfOpDesc* original);
  OpCopy(OpCopy&&) = default;  // a move keeps the vectors' elements where the descriptor points
  OpCopy& operator=(OpCopy&&) = default;

  [[nodiscard]] const AicfOpDesc& descriptor() const { return descriptor_; }

 private:
  void copy_members();
  void copy_formats();

  AicfOpDesc descriptor_;
  std::vector<AicfOperandDesc> operands_;
  std::vector<AicfAttrDesc> attrs_;
  std::vector<AicfSizeDesc> sizes_;
  std::vector<AicfFormatDesc> formats_;
  std::vector<const AicfFormatDesc*> format_pointers_;
  std::vector<const AicfOperandDesc*> operand_pointers_;
  std::vector<const AicfAttrDesc*> attr_pointers_;
  std::vector<const AicfSizeDesc*> size_pointers_;
};

}  // namespace aicf::loader
