// Reads PE files, and finds what they depend on.
#include <windows.h>

#include <algorithm>
#include <array>
#include <boost/core/demangle.hpp>
#include <mutex>

#include <aicf/base/path.hpp>
#include "formats/error.hpp"
#include "loader/linker.hpp"
#include "platform/environment.hpp"
#include "platform/file.hpp"

namespace aicf::loader::os {
namespace {

namespace fs = std::filesystem;
using base::to_path;
using formats::reject;

std::string processor_name(WORD machine) {
  switch (machine) {
    case IMAGE_FILE_MACHINE_AMD64: return "x86-64";
    case IMAGE_FILE_MACHINE_I386: return "32-bit x86";
    case IMAGE_FILE_MACHINE_ARM64: return "AArch64";
    default: return fmt::format("PE machine {:#x}", machine);
  }
}

WORD own_machine() {
  const auto* program = reinterpret_cast<const char*>(GetModuleHandleW(nullptr));
  const LONG offset = reinterpret_cast<const IMAGE_DOS_HEADER*>(program)->e_lfanew;
  return reinterpret_cast<const IMAGE_NT_HEADERS*>(program + offset)->FileHeader.Machine;
}

/// A whole library for this processor. Its tables name each other by their addresses in memory.
class PeFile {
 public:
  explicit PeFile(BinaryFile file) : file_(std::move(file)) {
    constexpr const char* kNoHeader = "it is not a library for Windows: it has no PE header";
    if (!file_.may_start_with("MZ")) reject("{}", kNoHeader);
    const uint64_t start = static_cast<DWORD>(file_.read<IMAGE_DOS_HEADER>(0, 1)[0].e_lfanew);
    headers_ = file_.read<IMAGE_NT_HEADERS>(start, 1)[0];
    if (headers_.Signature != IMAGE_NT_SIGNATURE) reject("{}", kNoHeader);
    const IMAGE_FILE_HEADER& header = headers_.FileHeader;
    if (header.Machine != own_machine()) {
      reject("it is for another processor: {}, and this is {}", processor_name(header.Machine),
             processor_name(own_machine()));
    }
    if ((header.Characteristics & IMAGE_FILE_DLL) == 0) reject("it is a program, not a library");
    sections_ = file_.read<IMAGE_SECTION_HEADER>(
        start + offsetof(IMAGE_NT_HEADERS, OptionalHeader) + header.SizeOfOptionalHeader,
        header.NumberOfSections);
    for (const auto& section : sections_) {
      file_.require(section.PointerToRawData, section.SizeOfRawData);
    }
    require_last_part();
  }

  /// 0 if there is no such table.
  [[nodiscard]] uint64_t table(int kind) const {
    return headers_.OptionalHeader.DataDirectory[kind].VirtualAddress;
  }

  template <class Entry>
  Entry at(uint64_t address, uint64_t index = 0) {
    return file_.read<Entry>(offset_of(address + index * sizeof(Entry)), 1)[0];
  }

  std::string text_at(uint64_t address) { return file_.text_at(offset_of(address)); }

 private:
  /// A linker may give the file its full size first, and fill it afterwards.
  void require_last_part() {
    const IMAGE_FILE_HEADER& header = headers_.FileHeader;
    bool is_written = true;
    if (header.PointerToSymbolTable != 0) {  // MinGW ends with symbols, and then their names
      const uint64_t names =
          header.PointerToSymbolTable + uint64_t{header.NumberOfSymbols} * IMAGE_SIZEOF_SYMBOL;
      const DWORD size = file_.read<DWORD>(names, 1)[0];
      file_.require(names, size);
      is_written = size == sizeof size || (size != 0 && !file_.text_at(names + size - 2).empty());
    } else if (const uint64_t relocations = table(IMAGE_DIRECTORY_ENTRY_BASERELOC)) {
      is_written = at<IMAGE_BASE_RELOCATION>(relocations).SizeOfBlock != 0;
    }
    if (!is_written) reject("it is truncated: its end has not been written");
  }

  [[nodiscard]] uint64_t offset_of(uint64_t address) const {
    for (const auto& section : sections_) {
      const uint64_t within = address - section.VirtualAddress;
      if (within < section.SizeOfRawData) return section.PointerToRawData + within;
    }
    reject("it is damaged: one of its tables lies outside it");
  }

  BinaryFile file_;
  IMAGE_NT_HEADERS headers_{};
  std::vector<IMAGE_SECTION_HEADER> sections_;
};

struct Import {
  std::string library;
  std::vector<std::string> symbols{};  // less those that it imports by number
};

std::vector<Import> imports_of(PeFile& file) {
  std::vector<Import> imports;
  const uint64_t table = file.table(IMAGE_DIRECTORY_ENTRY_IMPORT);
  while (table != 0) {
    const auto import = file.at<IMAGE_IMPORT_DESCRIPTOR>(table, imports.size());
    if (import.Name == 0) break;
    imports.push_back({file.text_at(import.Name)});
    for (uint64_t slot = 0; import.OriginalFirstThunk != 0; ++slot) {
      const auto entry = file.at<ULONG_PTR>(import.OriginalFirstThunk, slot);
      if (entry == 0) break;
      if (IMAGE_SNAP_BY_ORDINAL(entry)) continue;
      imports.back().symbols.push_back(file.text_at(entry + offsetof(IMAGE_IMPORT_BY_NAME, Name)));
    }
  }
  return imports;
}

std::vector<std::string> exports_of(PeFile& file) {
  std::vector<std::string> names;
  const uint64_t table = file.table(IMAGE_DIRECTORY_ENTRY_EXPORT);
  if (table == 0) return names;
  const auto exports = file.at<IMAGE_EXPORT_DIRECTORY>(table);
  while (names.size() < exports.NumberOfNames) {
    names.push_back(file.text_at(file.at<DWORD>(exports.AddressOfNames, names.size())));
  }
  return names;
}

/// The first library or symbol that the file imports and the system cannot give; empty if none.
std::string missing_import(PeFile& file) {
  for (const auto& [name, symbols] : imports_of(file)) {
    const std::unique_ptr<HINSTANCE__, decltype(&FreeLibrary)> library(
        LoadLibraryExA(name.c_str(), nullptr, LOAD_LIBRARY_SEARCH_DEFAULT_DIRS), FreeLibrary);
    if (library == nullptr) return name;
    for (const std::string& symbol : symbols) {
      if (GetProcAddress(library.get(), symbol.c_str()) == nullptr) {
        return "the symbol " + boost::core::demangle(symbol.c_str());
      }
    }
  }
  return {};
}

/// The system's folder also holds the CUDA driver. MinGW's runtimes lie beside the program.
bool is_runtime(const fs::path& library) {
  std::wstring system(MAX_PATH, L'\0');
  system.resize(GetSystemDirectoryW(system.data(), MAX_PATH));
  const std::wstring name = library.filename().native();
  return _wcsicmp(library.parent_path().make_preferred().c_str(), system.c_str()) == 0 ||
         std::ranges::any_of(
             std::array{L"libstdc++-", L"libgcc_s_", L"libwinpthread-", L"vcruntime", L"msvcp"},
             [&](const wchar_t* start) {
               return _wcsnicmp(name.c_str(), start, wcslen(start)) == 0;
             });
}

}  // namespace

std::vector<std::string> exported_symbols(const std::string& path) {
  PeFile file{BinaryFile(path)};
  return exports_of(file);
}

std::vector<uint8_t> build_id(const std::string& path) {
  PeFile file{BinaryFile(path)};
  const uint64_t table = file.table(IMAGE_DIRECTORY_ENTRY_DEBUG);
  if (table == 0) return {};
  const auto entry = file.at<IMAGE_DEBUG_DIRECTORY>(table);
  if (entry.Type != IMAGE_DEBUG_TYPE_CODEVIEW) return {};
  const auto id =
      file.at<std::array<uint8_t, sizeof(GUID)>>(entry.AddressOfRawData + sizeof(DWORD));
  return {id.begin(), id.end()};
}

// Each import's first address lies in the library that the system chose for it.
std::vector<Module> modules_needed_by(void* library) {
  const auto* image = static_cast<const char*>(library);
  const auto* headers = reinterpret_cast<const IMAGE_NT_HEADERS*>(
      image + reinterpret_cast<const IMAGE_DOS_HEADER*>(image)->e_lfanew);
  const DWORD table =
      headers->OptionalHeader.DataDirectory[IMAGE_DIRECTORY_ENTRY_IMPORT].VirtualAddress;
  std::vector<Module> modules;
  for (const auto* import = reinterpret_cast<const IMAGE_IMPORT_DESCRIPTOR*>(image + table);
       table != 0 && import->Name != 0; ++import) {
    const void* address = *reinterpret_cast<const void* const*>(image + import->FirstThunk);
    std::string path = address != nullptr ? platform::module_containing(address) : "";
    if (path.empty() || is_runtime(to_path(path))) continue;
    void* handle = GetModuleHandleW(to_path(path).make_preferred().c_str());
    if (handle != nullptr) modules.push_back({handle, std::move(path)});
  }
  return modules;
}

void pin(const Module& module) {
  HMODULE pinned = nullptr;
  GetModuleHandleExW(GET_MODULE_HANDLE_EX_FLAG_PIN | GET_MODULE_HANDLE_EX_FLAG_FROM_ADDRESS,
                     static_cast<const wchar_t*>(module.handle), &pinned);
}

Linkage vet_library(BinaryFile file, std::string_view symbol) {
  PeFile library(std::move(file));
  if (!symbol.empty() && std::ranges::count(exports_of(library), symbol) == 0) {
    reject("it is not a plugin: it does not export {}", symbol);
  }
  Linkage linkage;
  for (const auto& [name, symbols] : imports_of(library)) {
    linkage.libraries.push_back(name);
    linkage.imported_symbols.insert(linkage.imported_symbols.end(), symbols.begin(), symbols.end());
  }
  return linkage;
}

// Each library has statics of its own, and prepare_to_open gives it its folder.
void adapt_copy(std::string& /*bytes*/, const std::string& /*folder*/,
                const std::map<std::string, std::string>& /*stand_ins*/) {}

std::vector<std::string> search_path(const Linkage& /*linkage*/, const std::string& /*folder*/,
                                     std::vector<std::string>& /*inherited*/) {
  return {};
}

std::string find_private_library(const std::string& /*name*/, const std::string& /*folder*/,
                                 const std::vector<std::string>& /*search_path*/) {
  return {};
}

std::vector<std::string> modules_named(const std::string& file_name) {
  const HMODULE module = GetModuleHandleW(to_path(file_name).c_str());
  return module != nullptr ? std::vector{platform::module_containing(module)}
                           : std::vector<std::string>{};
}

ForkDelay::ForkDelay() = default;
ForkDelay::~ForkDelay() = default;

// Neither PATH nor the working directory is searched. The added folder counts for the whole
// process, so one library is opened at a time.
OpeningScope prepare_to_open(const std::string& original) {
  static std::mutex& turn = *new std::mutex;  // still there during exit
  struct Scope {
    std::scoped_lock<std::mutex> lock{turn};
    DLL_DIRECTORY_COOKIE folder = nullptr;
    DWORD error_mode = 0;
    ~Scope() {
      SetThreadErrorMode(error_mode, nullptr);
      if (folder != nullptr) RemoveDllDirectory(folder);
    }
  };
  fs::path folder = to_path(original).parent_path();
  const auto scope = std::make_shared<Scope>();
  scope->folder = AddDllDirectory(folder.make_preferred().c_str());
  SetThreadErrorMode(SEM_FAILCRITICALERRORS | SEM_NOOPENFILEERRORBOX, &scope->error_mode);
  return {LOAD_LIBRARY_SEARCH_DLL_LOAD_DIR | LOAD_LIBRARY_SEARCH_DEFAULT_DIRS, scope};
}

std::string explain_load_failure(const std::string& path, std::error_code error) {
  PeFile file{BinaryFile(path)};
  if (const std::string missing = missing_import(file); !missing.empty()) {
    return fmt::format("it needs {}, which was not found", missing);
  }
  return "it could not be opened: " + error.message();
}

}  // namespace aicf::loader::os
