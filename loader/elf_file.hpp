// The tables of an ELF library, for the loader's Linux files.
#pragma once

#include <elf.h>

#include <string>
#include <string_view>
#include <vector>

#include "loader/binary_file.hpp"

namespace aicf::loader::os {

struct ElfFile {
  /// Throws unless it is a whole library for this processor.
  explicit ElfFile(BinaryFile source);

  [[nodiscard]] uint64_t offset_of(uint64_t address) const;
  /// Null if there is none.
  [[nodiscard]] Elf64_Dyn* entry(int64_t tag);
  [[nodiscard]] std::string_view name_at(uint64_t offset) const;

  BinaryFile file;
  Elf64_Ehdr header;
  std::vector<Elf64_Phdr> segments;
  std::vector<Elf64_Dyn> entries;  // of the dynamic section
  uint64_t entries_offset = 0;
  std::string names;
  bool has_sections = false;
  std::vector<Elf64_Sym> symbols;  // none without sections
  uint64_t symbols_offset = 0;
};

/// The system passes such a file over when it searches for a library.
bool is_for_another_processor(const std::string& path);

/// What every process has, or what belongs to the machine and not to a plugin.
bool is_runtime(std::string_view library_name);

/// With `folder` in place of each $ORIGIN.
std::string with_origin(std::string text, const std::string& folder);

}  // namespace aicf::loader::os
