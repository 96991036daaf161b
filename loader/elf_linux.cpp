// Reads ELF files.
#include <dlfcn.h>

#include <aicf/base/error.hpp>
#include <algorithm>
#include <array>

#include "formats/error.hpp"
#include "loader/elf_file.hpp"
#include "loader/image.hpp"

namespace aicf::loader::os {
namespace {

using formats::reject;

std::string processor_name(Elf64_Half machine) {
  switch (machine) {
    case EM_X86_64: return "x86-64";
    case EM_386: return "x86";
    case EM_AARCH64: return "AArch64";
    case EM_ARM: return "ARM";
    case EM_PPC64: return "PowerPC";
    case EM_RISCV: return "RISC-V";
    default: return fmt::format("ELF machine {}", machine);
  }
}

const Elf64_Ehdr& own_header() {
  static const auto* const header = [] {
    static constexpr char kInThisLibrary = 0;
    Dl_info info{};
    dladdr(&kInThisLibrary, &info);
    return static_cast<const Elf64_Ehdr*>(info.dli_fbase);
  }();
  return *header;
}

bool is_for_this_processor(const Elf64_Ehdr& header) {
  const Elf64_Ehdr& own = own_header();
  return header.e_machine == own.e_machine && header.e_ident[EI_CLASS] == own.e_ident[EI_CLASS];
}

Elf64_Ehdr read_header(BinaryFile& file) {
  if (!file.may_start_with(ELFMAG)) {
    reject("it is not a shared library for Linux: it has no ELF header");
  }
  const Elf64_Ehdr header = file.read<Elf64_Ehdr>(0, 1)[0];
  if (!is_for_this_processor(header)) {
    reject("it is for another processor: {}{}, and this is {}",
           header.e_ident[EI_CLASS] == ELFCLASS32 ? "32-bit " : "",
           processor_name(header.e_machine), processor_name(own_header().e_machine));
  }
  if (header.e_type != ET_DYN) reject("it is a program or object file, not a shared library");
  return header;
}

bool is_strong_definition(const Elf64_Sym& symbol) {
  const int type = ELF64_ST_TYPE(symbol.st_info);
  return ELF64_ST_BIND(symbol.st_info) == STB_GLOBAL && (type == STT_FUNC || type == STT_OBJECT) &&
         symbol.st_shndx != SHN_UNDEF && symbol.st_shndx != SHN_ABS;
}

// In a mangled name, _ZT starts a type's tables, and St is the namespace std.
bool is_inline_static(const Elf64_Sym& symbol, std::string_view name) {
  const int type = ELF64_ST_TYPE(symbol.st_info);
  return ELF64_ST_BIND(symbol.st_info) != STB_GLOBAL && (type == STT_OBJECT || type == STT_TLS) &&
         !name.starts_with("_ZT") && name.find("St") != name.find_first_not_of("_ZGVNK");
}

}  // namespace

ElfFile::ElfFile(BinaryFile source)
    : file(std::move(source)),
      header(read_header(file)),
      segments(file.read<Elf64_Phdr>(header.e_phoff, header.e_phnum)) {
  for (const Elf64_Phdr& segment : segments) {
    if (segment.p_filesz != 0) file.require(segment.p_offset, segment.p_filesz);
    if (segment.p_type != PT_DYNAMIC) continue;
    entries_offset = segment.p_offset;
    entries = file.read<Elf64_Dyn>(entries_offset, segment.p_filesz / sizeof(Elf64_Dyn));
    entries.erase(std::ranges::find(entries, DT_NULL, &Elf64_Dyn::d_tag), entries.end());
  }
  for (const Elf64_Shdr& section : file.read<Elf64_Shdr>(header.e_shoff, header.e_shnum)) {
    has_sections = true;
    if (section.sh_type != SHT_DYNSYM) continue;
    symbols_offset = section.sh_offset;
    symbols = file.read<Elf64_Sym>(symbols_offset, section.sh_size / sizeof(Elf64_Sym));
  }
  const Elf64_Dyn* table = entry(DT_STRTAB);
  const Elf64_Dyn* size = entry(DT_STRSZ);
  if (table == nullptr || size == nullptr) reject("it is damaged: it has no table of names");
  const std::vector<char> text = file.read<char>(offset_of(table->d_un.d_ptr), size->d_un.d_val);
  names.assign(text.begin(), text.end());
}

uint64_t ElfFile::offset_of(uint64_t address) const {
  for (const Elf64_Phdr& segment : segments) {
    if (segment.p_type == PT_LOAD && address - segment.p_vaddr < segment.p_filesz) {
      return segment.p_offset + (address - segment.p_vaddr);
    }
  }
  reject("it is damaged: one of its tables lies outside it");
}

Elf64_Dyn* ElfFile::entry(int64_t tag) {
  const auto found = std::ranges::find(entries, tag, &Elf64_Dyn::d_tag);
  return found != entries.end() ? &*found : nullptr;
}

std::string_view ElfFile::name_at(uint64_t offset) const {
  if (offset >= names.size()) reject("it is damaged: a name lies outside its table");
  return &names[offset];
}

bool is_for_another_processor(const std::string& path) {
  bool is_other = false;
  base::guarded(nullptr, 0, [&] {
    BinaryFile file(path);
    is_other =
        file.may_start_with(ELFMAG) && !is_for_this_processor(file.read<Elf64_Ehdr>(0, 1)[0]);
  });
  return is_other;
}

bool is_runtime(std::string_view library_name) {
  constexpr std::array kRuntimes{"libc",      "libm",       "libmvec",  "libdl",     "librt",
                                 "libutil",   "libpthread", "libgcc_s", "libstdc++", "libc++",
                                 "libc++abi", "libasan",    "libubsan", "libtsan",   "libcuda"};
  const size_t version = library_name.find(".so.");
  return library_name.starts_with("ld-linux") ||
         (version != std::string_view::npos &&
          std::ranges::count(kRuntimes, library_name.substr(0, version)) != 0);
}

std::string with_origin(std::string text, const std::string& folder) {
  for (const std::string_view token : {"${ORIGIN}", "$ORIGIN"}) {
    for (size_t at = 0; (at = text.find(token, at)) != std::string::npos; at += folder.size()) {
      text.replace(at, token.size(), folder);
    }
  }
  return text;
}

Linkage vet_library(BinaryFile file, std::string_view symbol) {
  const ElfFile elf(std::move(file));
  if (elf.has_sections && elf.symbols.empty()) {
    reject("it is truncated: its end has not been written");
  }
  if (elf.names.find(symbol) == std::string::npos) {
    reject("it is not a plugin: it does not export {}", symbol);
  }
  Linkage linkage;
  for (const Elf64_Dyn& entry : elf.entries) {
    const auto name = [&] { return elf.name_at(entry.d_un.d_val); };
    if (entry.d_tag == DT_NEEDED && !is_runtime(name())) linkage.libraries.emplace_back(name());
    if (entry.d_tag == DT_RPATH) linkage.rpath = name();
    if (entry.d_tag == DT_RUNPATH) linkage.runpath = name();
  }
  for (const Elf64_Sym& each : elf.symbols) {
    const std::string_view name = elf.name_at(each.st_name);
    if (each.st_shndx == SHN_UNDEF) {
      linkage.imported_symbols.emplace_back(name);
    } else if (is_inline_static(each, name)) {
      linkage.inline_statics.emplace_back(name);
    }
  }
  return linkage;
}

std::vector<std::string> exported_symbols(const std::string& path) {
  const ElfFile elf{BinaryFile(path)};
  std::vector<std::string> names;
  for (const Elf64_Sym& symbol : elf.symbols) {
    const std::string_view name = elf.name_at(symbol.st_name);
    if (is_strong_definition(symbol) && name != "_init" && name != "_fini")
      names.emplace_back(name);
  }
  return names;
}

std::vector<uint8_t> build_id(const std::string& path) {
  BinaryFile file(path);
  const Elf64_Ehdr header = read_header(file);
  for (const Elf64_Phdr& segment : file.read<Elf64_Phdr>(header.e_phoff, header.e_phnum)) {
    if (segment.p_type != PT_NOTE) continue;
    const auto padded = [](uint64_t size) { return (size + 3) & ~uint64_t{3}; };
    for (uint64_t at = segment.p_offset; at - segment.p_offset < segment.p_filesz;) {
      const Elf64_Nhdr note = file.read<Elf64_Nhdr>(at, 1)[0];
      at += sizeof note + padded(note.n_namesz);
      if (note.n_type == NT_GNU_BUILD_ID) return file.read<uint8_t>(at, note.n_descsz);
      at += padded(note.n_descsz);
    }
  }
  return {};
}

}  // namespace aicf::loader::os
