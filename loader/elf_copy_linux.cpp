// Changes the copy of an ELF library.
#include <unistd.h>

#include <algorithm>
#include <cstring>
#include <span>

#include "loader/elf_file.hpp"
#include "loader/image.hpp"

namespace aicf::loader::os {
namespace {

using StandIns = std::map<std::string, std::string>;

template <class Entries>
void write_at(std::string& bytes, uint64_t offset, const Entries& entries) {
  const std::span source = std::as_bytes(std::span(entries));
  if (source.empty()) return;
  bytes.resize(std::max<size_t>(bytes.size(), offset + source.size()));
  std::memcpy(&bytes[offset], source.data(), source.size());
}

// The system keeps one instance of a unique symbol for the whole process, and never unloads the
// library that gave it. A weak one is shared only by libraries that are linked to one another.
void weaken_unique_symbols(ElfFile& elf, std::string& bytes) {
  for (Elf64_Sym& symbol : elf.symbols) {
    if (ELF64_ST_BIND(symbol.st_info) != STB_GNU_UNIQUE) continue;
    symbol.st_info = ELF64_ST_INFO(STB_WEAK, ELF64_ST_TYPE(symbol.st_info));
  }
  write_at(bytes, elf.symbols_offset, elf.symbols);
}

/// The symbol versions that are needed from a library are listed under its name.
void rename_in_versions(ElfFile& elf, std::string& bytes, const std::string& name,
                        uint64_t new_name) {
  const Elf64_Dyn* table = elf.entry(DT_VERNEED);
  if (table == nullptr) return;
  Elf64_Verneed need{.vn_version = 0, .vn_cnt = 0, .vn_file = 0, .vn_aux = 0, .vn_next = 1};
  for (uint64_t at = elf.offset_of(table->d_un.d_ptr); need.vn_next != 0; at += need.vn_next) {
    need = elf.file.read<Elf64_Verneed>(at, 1)[0];
    if (elf.name_at(need.vn_file) != name) continue;
    need.vn_file = static_cast<Elf64_Word>(new_name);
    write_at(bytes, at, std::span(&need, 1));
  }
}

/// Adds the new names to the table of names.
void rename_dependencies(ElfFile& elf, std::string& bytes, const std::string& folder,
                         const StandIns& stand_ins) {
  // A search path cannot spell such a folder. What the library needs from there has a stand-in.
  const bool can_pin = folder.find_first_of(":$") == std::string::npos;
  for (Elf64_Dyn& entry : elf.entries) {
    if (entry.d_tag != DT_RUNPATH && entry.d_tag != DT_RPATH && entry.d_tag != DT_NEEDED) continue;
    const std::string name(elf.name_at(entry.d_un.d_val));
    std::string new_name = can_pin ? with_origin(name, folder) : name;
    if (stand_ins.contains(name)) new_name = stand_ins.at(name);
    if (new_name == name) continue;
    entry.d_un.d_val = elf.names.size();
    elf.names += new_name + '\0';
    if (entry.d_tag == DT_NEEDED) rename_in_versions(elf, bytes, name, entry.d_un.d_val);
  }
}

/// A read-only segment that lies after all the others, in the file and in memory.
Elf64_Phdr segment_after(const ElfFile& elf, uint64_t size) {
  constexpr uint64_t kLargestPage = 1 << 16;
  const auto round_up = [](uint64_t at) { return (at + kLargestPage - 1) & ~(kLargestPage - 1); };
  uint64_t end = 0;
  for (const Elf64_Phdr& segment : elf.segments) {
    if (segment.p_type == PT_LOAD) end = std::max(end, segment.p_vaddr + segment.p_memsz);
  }
  return {.p_type = PT_LOAD,
          .p_flags = PF_R,
          .p_offset = round_up(elf.file.size()),
          .p_vaddr = round_up(end),
          .p_paddr = round_up(end),
          .p_filesz = size,
          .p_memsz = size,
          .p_align = static_cast<uint64_t>(sysconf(_SC_PAGESIZE))};
}

// The table of names has grown, so it moves to a new segment at the end of the file, behind the
// table of segments, which has grown by one.
void move_names(ElfFile& elf, std::string& bytes) {
  const uint64_t segments_size = (elf.segments.size() + 1) * sizeof(Elf64_Phdr);
  const Elf64_Phdr added = segment_after(elf, segments_size + elf.names.size());
  elf.segments.push_back(added);
  for (Elf64_Phdr& own : elf.segments) {
    if (own.p_type != PT_PHDR) continue;
    own = added;
    own.p_type = PT_PHDR;
    own.p_filesz = own.p_memsz = segments_size;
  }
  elf.header.e_phoff = added.p_offset;
  ++elf.header.e_phnum;
  elf.entry(DT_STRTAB)->d_un.d_ptr = added.p_vaddr + segments_size;
  elf.entry(DT_STRSZ)->d_un.d_val = elf.names.size();

  write_at(bytes, 0, std::span(&elf.header, 1));
  write_at(bytes, elf.entries_offset, elf.entries);
  write_at(bytes, added.p_offset, elf.segments);
  write_at(bytes, added.p_offset + segments_size, elf.names);
}

}  // namespace

void adapt_copy(std::string& bytes, const std::string& folder, const StandIns& stand_ins) {
  ElfFile elf(BinaryFile::over(bytes));
  weaken_unique_symbols(elf, bytes);
  const size_t old_size = elf.names.size();
  rename_dependencies(elf, bytes, folder, stand_ins);
  if (elf.names.size() != old_size) move_names(elf, bytes);
}

}  // namespace aicf::loader::os
