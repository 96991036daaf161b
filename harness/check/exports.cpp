#include "harness/check/exports.hpp"

#include <elf.h>

#include <algorithm>
#include <array>
#include <fstream>
#include <string_view>

namespace aicf::harness {
namespace {

/// `count` records at a byte offset, or those that the file holds.
template <class Record>
std::vector<Record> read_records(std::ifstream& file, uint64_t offset, uint64_t count) {
  file.clear();
  file.seekg(static_cast<std::streamoff>(offset));
  std::vector<Record> records;
  for (Record record;
       records.size() < count && file.read(reinterpret_cast<char*>(&record), sizeof record);) {
    records.push_back(record);
  }
  return records;
}

bool is_strong_definition(const Elf64_Sym& symbol) {
  const int type = ELF64_ST_TYPE(symbol.st_info);
  return ELF64_ST_BIND(symbol.st_info) == STB_GLOBAL && (type == STT_FUNC || type == STT_OBJECT) &&
         symbol.st_shndx != SHN_UNDEF && symbol.st_shndx != SHN_ABS;
}

}  // namespace

std::vector<std::string> extra_exports(const std::string& path) {
  constexpr std::array<std::string_view, 3> kExpected{"aicf_plugin_entry", "_init", "_fini"};
  std::ifstream file(path, std::ios::binary);
  const auto header = read_records<Elf64_Ehdr>(file, 0, 1);
  if (header.empty()) return {};
  const auto sections = read_records<Elf64_Shdr>(file, header[0].e_shoff, header[0].e_shnum);
  const auto table = std::ranges::find(sections, Elf64_Word{SHT_DYNSYM}, &Elf64_Shdr::sh_type);
  if (table == sections.end() || table->sh_link >= sections.size()) return {};

  std::vector<std::string> names;
  for (const Elf64_Sym& symbol :
       read_records<Elf64_Sym>(file, table->sh_offset, table->sh_size / sizeof(Elf64_Sym))) {
    if (!is_strong_definition(symbol)) continue;
    file.seekg(static_cast<std::streamoff>(sections[table->sh_link].sh_offset + symbol.st_name));
    std::string name;
    if (std::getline(file, name, '\0') && std::ranges::count(kExpected, name) == 0) {
      names.push_back(name);
    }
  }
  std::ranges::sort(names);
  return names;
}

}  // namespace aicf::harness
