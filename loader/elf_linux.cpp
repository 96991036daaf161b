// The part of platform.hpp that reads and changes ELF files.
#include <dlfcn.h>
#include <elf.h>
#include <link.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <filesystem>
#include <fstream>
#include <vector>

#include "formats/error.hpp"
#include "loader/binary_file.hpp"
#include "loader/platform.hpp"

namespace aicf::loader::platform {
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
  Dl_info info{};
  dladdr(&kPathListSeparator, &info);
  return *static_cast<const Elf64_Ehdr*>(info.dli_fbase);
}

Elf64_Ehdr read_header(BinaryFile& file) {
  if (!file.may_start_with(ELFMAG)) {
    reject("it is not a shared library for Linux: it has no ELF header");
  }
  const Elf64_Ehdr header = file.read<Elf64_Ehdr>(0, 1)[0];
  const Elf64_Ehdr& own = own_header();
  if (header.e_machine != own.e_machine || header.e_ident[EI_CLASS] != own.e_ident[EI_CLASS]) {
    reject("it is for another processor: {}{}, and this is {}",
           header.e_ident[EI_CLASS] == ELFCLASS32 ? "32-bit " : "",
           processor_name(header.e_machine), processor_name(own.e_machine));
  }
  if (header.e_type != ET_DYN) reject("it is a program or object file, not a shared library");
  return header;
}

/// True too if the file has no table of sections to tell by.
bool mentions(BinaryFile& file, const std::vector<Elf64_Shdr>& sections, std::string_view symbol) {
  for (const Elf64_Shdr& section : sections) {
    if (section.sh_type != SHT_DYNSYM || section.sh_link >= sections.size()) continue;
    const Elf64_Shdr& table = sections[section.sh_link];
    const std::vector<char> names = file.read<char>(table.sh_offset, table.sh_size);
    return std::string_view(names.data(), names.size()).find(symbol) != std::string_view::npos;
  }
  return sections.empty();
}

template <class Entry>
Entry* find_entry(std::vector<Entry>& entries, auto Entry::* field, int64_t value) {
  const auto found =
      std::ranges::find_if(entries, [&](const Entry& entry) { return entry.*field == value; });
  return found != entries.end() ? &*found : nullptr;
}

uint64_t file_offset(const std::vector<Elf64_Phdr>& segments, uint64_t address) {
  for (const Elf64_Phdr& segment : segments) {
    if (segment.p_type == PT_LOAD && address - segment.p_vaddr < segment.p_filesz) {
      return segment.p_offset + (address - segment.p_vaddr);
    }
  }
  reject("it is damaged: its table of names lies outside it");
}

std::string with_origin(std::string text, const std::string& folder) {
  for (const std::string_view token : {"${ORIGIN}", "$ORIGIN"}) {
    for (size_t at = 0; (at = text.find(token, at)) != std::string::npos; at += folder.size()) {
      if (folder.find_first_of(":$") != std::string::npos) {
        reject("its $ORIGIN cannot stand for {}, which has a colon or dollar sign in it", folder);
      }
      text.replace(at, token.size(), folder);
    }
  }
  return text;
}

/// Points each entry that uses $ORIGIN at a new name, which it adds to `names`.
void rename_dependencies(std::vector<Elf64_Dyn>& entries, std::string& names,
                         const std::string& folder) {
  const size_t original_size = names.size();
  for (Elf64_Dyn& entry : entries) {
    if (entry.d_tag == DT_NULL) break;
    if (entry.d_tag != DT_RUNPATH && entry.d_tag != DT_RPATH && entry.d_tag != DT_NEEDED) continue;
    if (entry.d_un.d_val >= original_size) reject("it is damaged: a dependency has no name");
    const std::string name = &names[entry.d_un.d_val];
    if (const std::string pinned = with_origin(name, folder); pinned != name) {
      entry.d_un.d_val = names.size();
      names += pinned + '\0';
    }
  }
}

/// A read-only segment that lies after all the others, in the file and in memory.
Elf64_Phdr segment_after(const std::vector<Elf64_Phdr>& segments, uint64_t file_size,
                         uint64_t size) {
  constexpr uint64_t kLargestPage = 1 << 16;
  const auto round_up = [](uint64_t at) { return (at + kLargestPage - 1) & ~(kLargestPage - 1); };
  uint64_t end = 0;
  for (const Elf64_Phdr& segment : segments) {
    if (segment.p_type == PT_LOAD) end = std::max(end, segment.p_vaddr + segment.p_memsz);
  }
  return {.p_type = PT_LOAD,
          .p_flags = PF_R,
          .p_offset = round_up(file_size),
          .p_vaddr = round_up(end),
          .p_paddr = round_up(end),
          .p_filesz = size,
          .p_memsz = size,
          .p_align = static_cast<uint64_t>(sysconf(_SC_PAGESIZE))};
}

template <class Entries>
void write_at(std::ostream& out, uint64_t offset, const Entries& entries) {
  out.seekp(static_cast<std::streamoff>(offset));
  out.write(reinterpret_cast<const char*>(entries.data()),
            static_cast<std::streamsize>(entries.size() * sizeof entries[0]));
}

/// What every process has, or what belongs to the machine and not to a plugin.
bool is_runtime(std::string_view name) {
  constexpr std::array kRuntimes{"libc",      "libm",       "libmvec",  "libdl",     "librt",
                                 "libutil",   "libpthread", "libgcc_s", "libstdc++", "libc++",
                                 "libc++abi", "libasan",    "libubsan", "libtsan",   "libcuda"};
  return name.starts_with("ld-linux") ||
         (name.find(".so.") != std::string_view::npos &&
          std::ranges::count(kRuntimes, name.substr(0, name.find(".so."))) != 0);
}

const link_map& link_map_of(void* library) {
  link_map* map = nullptr;
  dlinfo(library, RTLD_DI_LINKMAP, static_cast<void*>(&map));
  return *map;
}

bool is_strong_definition(const Elf64_Sym& symbol) {
  const int type = ELF64_ST_TYPE(symbol.st_info);
  return ELF64_ST_BIND(symbol.st_info) == STB_GLOBAL && (type == STT_FUNC || type == STT_OBJECT) &&
         symbol.st_shndx != SHN_UNDEF && symbol.st_shndx != SHN_ABS;
}

}  // namespace

std::vector<std::string> exported_symbols(const std::string& path) {
  BinaryFile file(path);
  const Elf64_Ehdr header = read_header(file);
  auto sections = file.read<Elf64_Shdr>(header.e_shoff, header.e_shnum);
  const Elf64_Shdr* table = find_entry(sections, &Elf64_Shdr::sh_type, SHT_DYNSYM);
  std::vector<std::string> names;
  if (table == nullptr || table->sh_link >= sections.size()) return names;
  for (const auto& symbol :
       file.read<Elf64_Sym>(table->sh_offset, table->sh_size / sizeof(Elf64_Sym))) {
    if (!is_strong_definition(symbol)) continue;
    std::string name = file.text_at(sections[table->sh_link].sh_offset + symbol.st_name);
    if (name != "_init" && name != "_fini") names.push_back(std::move(name));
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

// The system knows each open library by the names under which it was asked for.
std::vector<Module> modules_needed_by(void* library) {
  const link_map& map = link_map_of(library);
  Elf64_Addr names = 0;
  for (const Elf64_Dyn* entry = map.l_ld; entry->d_tag != DT_NULL; ++entry) {
    if (entry->d_tag == DT_STRTAB) names = entry->d_un.d_ptr;
  }
  if (names < map.l_addr) names += map.l_addr;  // a read-only table of entries is not relocated

  std::vector<Module> modules;
  for (const Elf64_Dyn* entry = map.l_ld; entry->d_tag != DT_NULL; ++entry) {
    if (entry->d_tag != DT_NEEDED) continue;
    // NOLINTNEXTLINE(performance-no-int-to-ptr)
    const char* name = reinterpret_cast<const char*>(names + entry->d_un.d_val);
    if (is_runtime(name)) continue;
    void* needed =
        dlopen(with_origin(name, formats::folder_of(map.l_name)).c_str(), RTLD_LAZY | RTLD_NOLOAD);
    if (needed == nullptr) continue;
    modules.push_back({needed, std::filesystem::absolute(link_map_of(needed).l_name)});
    dlclose(needed);  // `library` keeps it
  }
  return modules;
}

void vet_library(const std::string& path, std::string_view symbol) {
  BinaryFile file(path);
  const Elf64_Ehdr header = read_header(file);
  for (const Elf64_Phdr& segment : file.read<Elf64_Phdr>(header.e_phoff, header.e_phnum)) {
    if (segment.p_filesz != 0) file.require(segment.p_offset, segment.p_filesz);
  }
  if (!mentions(file, file.read<Elf64_Shdr>(header.e_shoff, header.e_shnum), symbol)) {
    reject("it is not a plugin: it does not export {}", symbol);
  }
}

// The folder's name is longer than "$ORIGIN", so the table of names moves to a new segment at the
// end of the file, behind the table of segments, which has grown by one.
void pin_origin(const std::string& copy, const std::string& folder) {
  BinaryFile file(copy);
  Elf64_Ehdr header = read_header(file);
  auto segments = file.read<Elf64_Phdr>(header.e_phoff, header.e_phnum);
  const Elf64_Phdr* dynamic = find_entry(segments, &Elf64_Phdr::p_type, PT_DYNAMIC);
  if (dynamic == nullptr) return;
  const uint64_t entries_offset = dynamic->p_offset;
  auto entries = file.read<Elf64_Dyn>(entries_offset, dynamic->p_filesz / sizeof(Elf64_Dyn));
  Elf64_Dyn* table = find_entry(entries, &Elf64_Dyn::d_tag, DT_STRTAB);
  Elf64_Dyn* table_size = find_entry(entries, &Elf64_Dyn::d_tag, DT_STRSZ);
  if (table == nullptr || table_size == nullptr) reject("it is damaged: it has no table of names");

  const auto old_names =
      file.read<char>(file_offset(segments, table->d_un.d_ptr), table_size->d_un.d_val);
  std::string names(old_names.begin(), old_names.end());
  rename_dependencies(entries, names, folder);
  if (names.size() == old_names.size()) return;

  const uint64_t segments_size = (segments.size() + 1) * sizeof(Elf64_Phdr);
  const Elf64_Phdr added = segment_after(segments, file.size(), segments_size + names.size());
  segments.push_back(added);
  if (Elf64_Phdr* own = find_entry(segments, &Elf64_Phdr::p_type, PT_PHDR)) {
    *own = added;
    own->p_type = PT_PHDR;
    own->p_filesz = own->p_memsz = segments_size;
  }
  header.e_phoff = added.p_offset;
  ++header.e_phnum;
  table->d_un.d_ptr = added.p_vaddr + segments_size;
  table_size->d_un.d_val = names.size();

  std::fstream out(copy, std::ios::in | std::ios::out | std::ios::binary);
  write_at(out, 0, std::vector{header});
  write_at(out, entries_offset, entries);
  write_at(out, added.p_offset, segments);
  write_at(out, added.p_offset + segments_size, names);
  if (!out.flush()) throw sdk::Error(AICF_ERROR, "there is no room for a copy of it at " + copy);
}

}  // namespace aicf::loader::platform
