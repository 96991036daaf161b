#include <dlfcn.h>
#include <elf.h>
#include <link.h>
#include <sys/stat.h>

#include <boost/core/demangle.hpp>
#include <cstdlib>
#include <cstring>
#include <fstream>
#include <vector>

#include "formats/error.hpp"
#include "formats/file.hpp"
#include "loader/platform.hpp"

namespace aicf::loader::platform {
namespace {

using formats::reject;

/// Reads parts of a file, and refuses any that lies beyond its end.
class ElfFile {
 public:
  explicit ElfFile(const std::string& path)
      : in_(formats::open_file(path)), size_(in_.seekg(0, std::ios::end).tellg()) {}

  [[nodiscard]] uint64_t size() const { return size_; }

  void require(uint64_t offset, uint64_t bytes) const {
    if (offset > size_ || bytes > size_ - offset) {
      reject("it is truncated: it ends after {} bytes, before all that its header describes",
             size_);
    }
  }

  template <class Entry>
  std::vector<Entry> read(uint64_t offset, uint64_t count) {
    require(offset, count * sizeof(Entry));
    std::vector<Entry> entries(count);
    in_.seekg(static_cast<std::streamoff>(offset));
    in_.read(reinterpret_cast<char*>(entries.data()), count * sizeof(Entry));
    if (!in_) reject("it could not be read to its end");
    return entries;
  }

 private:
  std::ifstream in_;
  uint64_t size_;
};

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

Elf64_Ehdr read_header(ElfFile& file) {
  if (file.size() == 0) reject("it is empty");
  const std::vector<char> magic = file.read<char>(0, std::min<uint64_t>(file.size(), SELFMAG));
  if (std::memcmp(magic.data(), ELFMAG, magic.size()) != 0) {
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
bool mentions(ElfFile& file, const std::vector<Elf64_Shdr>& sections, std::string_view symbol) {
  for (const Elf64_Shdr& section : sections) {
    if (section.sh_type != SHT_DYNSYM || section.sh_link >= sections.size()) continue;
    const Elf64_Shdr& table = sections[section.sh_link];
    const std::vector<char> names = file.read<char>(table.sh_offset, table.sh_size);
    return std::string_view(names.data(), names.size()).find(symbol) != std::string_view::npos;
  }
  return sections.empty();
}

}  // namespace

const std::string_view kLibrarySuffix = ".so";
const std::string_view kProgramSuffix;
const char kPathListSeparator = ':';

std::string environment_variable(const char* name) {
  const char* value = secure_getenv(name);  // a set-uid program must not load its caller's code
  return value == nullptr ? "" : value;
}

std::string user_cache_folder() {
  if (std::string xdg = environment_variable("XDG_CACHE_HOME"); xdg.starts_with('/')) return xdg;
  const std::string home = environment_variable("HOME");
  return home.starts_with('/') ? home + "/.cache" : "";
}

std::string module_containing(const void* address) {
  Dl_info info{};
  void* module = nullptr;
  if (dladdr1(address, &info, &module, RTLD_DL_LINKMAP) == 0) return {};
  const char* name = static_cast<const link_map*>(module)->l_name;
  return *name == '\0' ? "/proc/self/exe" : name;
}

bool is_writable_by_everyone(const std::string& path) {
  struct stat status{};
  return stat(path.c_str(), &status) == 0 && (status.st_mode & S_IWOTH) != 0;
}

void vet_library(const std::string& path, std::string_view symbol) {
  ElfFile file(path);
  const Elf64_Ehdr header = read_header(file);
  for (const Elf64_Phdr& segment : file.read<Elf64_Phdr>(header.e_phoff, header.e_phnum)) {
    if (segment.p_filesz != 0) file.require(segment.p_offset, segment.p_filesz);
  }
  if (!mentions(file, file.read<Elf64_Shdr>(header.e_shoff, header.e_shnum), symbol)) {
    reject("it is not a plugin: it does not export {}", symbol);
  }
}

std::string explain_load_failure(const std::string& path) {
  constexpr std::string_view kNoFile = ": cannot open shared object file: No such file";
  constexpr std::string_view kNoSymbol = "undefined symbol: ";
  const char* error = dlerror();
  std::string text = error == nullptr ? "no reason was given" : error;
  if (text.starts_with(path + ": ")) text.erase(0, path.size() + 2);
  if (const size_t end = text.find(kNoFile); end != std::string::npos) {
    return fmt::format("it needs {}, which was not found", text.substr(0, end));
  }
  if (text.starts_with(kNoSymbol)) {
    return fmt::format("it needs the symbol {}, which was not found",
                       boost::core::demangle(&text[kNoSymbol.size()]));
  }
  return "it could not be opened: " + text;
}

}  // namespace aicf::loader::platform
