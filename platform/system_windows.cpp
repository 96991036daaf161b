#include <windows.h>
// windows.h comes first.
#include <psapi.h>
#include <shellapi.h>

#include <array>
#include <cstdlib>
#include <limits>
#include <vector>

#include <aicf/base/path.hpp>
#include <aicf/base/text.hpp>
#include "platform/system.hpp"

namespace aicf::platform {

std::string cpu_model() {
  std::array<char, 256> name{};
  auto size = static_cast<DWORD>(name.size());
  const LSTATUS status =
      RegGetValueA(HKEY_LOCAL_MACHINE, R"(HARDWARE\DESCRIPTION\System\CentralProcessor\0)",
                   "ProcessorNameString", RRF_RT_REG_SZ, nullptr, name.data(), &size);
  return status == ERROR_SUCCESS ? std::string(base::trim(name.data())) : "CPU";
}

int64_t cpu_l2_size() {
  DWORD bytes = 0;
  GetLogicalProcessorInformation(nullptr, &bytes);
  std::vector<SYSTEM_LOGICAL_PROCESSOR_INFORMATION> parts(
      bytes / sizeof(SYSTEM_LOGICAL_PROCESSOR_INFORMATION));
  if (!GetLogicalProcessorInformation(parts.data(), &bytes)) return 0;
  for (const auto& part : parts) {
    if (part.Relationship == RelationCache && part.Cache.Level == 2) return part.Cache.Size;
  }
  return 0;
}

double available_memory() {
  MEMORYSTATUSEX status{};
  status.dwLength = sizeof status;
  return GlobalMemoryStatusEx(&status) ? static_cast<double>(status.ullAvailPhys)
                                       : std::numeric_limits<double>::infinity();
}

void* open_cuda_driver() {
  return LoadLibraryExA(kCudaDriver, nullptr, LOAD_LIBRARY_SEARCH_SYSTEM32);
}

void* find_symbol(void* library, const char* name) {
  return reinterpret_cast<void*>(GetProcAddress(static_cast<HMODULE>(library), name));
}

void keep_freed_memory() {}

std::shared_ptr<void> memory_shared_with_forks(size_t bytes) {
  void* memory = std::calloc(bytes, 1);
  if (memory == nullptr) throw std::bad_alloc();
  return {memory, [](void* block) { std::free(block); }};
}

bool is_loaded(const std::string& library) {
  return GetModuleHandleW(base::to_path(library).make_preferred().c_str()) != nullptr;
}

// Windows keeps no count of those that have left.
uint64_t libraries_ever_loaded() {
  HMODULE first = nullptr;
  DWORD bytes = 0;
  EnumProcessModules(GetCurrentProcess(), &first, sizeof first, &bytes);
  return bytes / sizeof first;
}

// The system starts and ends threads of its own in every process, so a count would mislead.
int running_threads() { return 0; }

std::vector<std::string> utf8_arguments(int /*count*/, char** /*arguments*/) {
  int count = 0;
  wchar_t** words = CommandLineToArgvW(GetCommandLineW(), &count);
  std::vector<std::string> arguments;
  for (int index = 0; index < count; ++index) {
    const std::u8string word = std::filesystem::path(words[index]).u8string();
    arguments.emplace_back(word.begin(), word.end());
  }
  LocalFree(words);
  return arguments;
}

void prepare_console() {
  static const UINT code_page = GetConsoleOutputCP();  // the shell's, which it needs back
  if (SetConsoleOutputCP(CP_UTF8)) std::atexit([] { SetConsoleOutputCP(code_page); });
  for (const DWORD stream : {STD_OUTPUT_HANDLE, STD_ERROR_HANDLE}) {
    if (DWORD mode = 0; GetConsoleMode(GetStdHandle(stream), &mode)) {
      SetConsoleMode(GetStdHandle(stream), mode | ENABLE_VIRTUAL_TERMINAL_PROCESSING);
    }
  }
}

}  // namespace aicf::platform
