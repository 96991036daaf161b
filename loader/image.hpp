// What a library's file says of itself, in ELF on Linux and in PE on Windows.
#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "loader/binary_file.hpp"

namespace aicf::loader::os {

/// What a library takes from others. The last three are empty on Windows.
struct Linkage {
  std::vector<std::string> libraries;  // on Linux, less the runtimes and the CUDA driver
  std::vector<std::string> imported_symbols;
  /// The statics of inline functions and templates, of which libraries that are linked to one
  /// another share one instance. The standard library's are left out.
  std::vector<std::string> inline_statics;
  std::string rpath;
  std::string runpath;
};

/// Throws unless the file is a whole library for this processor that mentions `symbol`, if that is
/// not empty. The system would map a truncated one and crash, and would run the constructors of any
/// library at all.
Linkage vet_library(BinaryFile file, std::string_view symbol = {});

/// The functions and variables that a library exports. Weak symbols, which templates leave behind,
/// and the linker's own are not counted. Throws if the file is damaged.
std::vector<std::string> exported_symbols(const std::string& path);

/// The bytes by which the linker told this build of a library from all others, if it has any.
std::vector<uint8_t> build_id(const std::string& path);

/// Makes the bytes of a vetted library fit to run as a copy. It then searches as it would in
/// `folder`, needs other files in place of the libraries that `stand_ins` names, and shares no
/// statics with earlier builds or other plugins.
void adapt_copy(std::string& bytes, const std::string& folder,
                const std::map<std::string, std::string>& stand_ins);

}  // namespace aicf::loader::os
