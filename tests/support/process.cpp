#include "support/process.hpp"

#include <malloc.h>

#include <algorithm>
#include <fstream>
#include <set>
#include <vector>

#include <aicf/base/path.hpp>

#ifdef _WIN32
#include <windows.h>
// windows.h comes first.
#include <psapi.h>
#else
// Null unless a sanitizer has replaced the allocator.
// NOLINTNEXTLINE(bugprone-reserved-identifier)
extern "C" [[gnu::weak]] size_t __sanitizer_get_current_allocated_bytes();
#endif

namespace aicf::test {

#ifdef _WIN32

static std::set<std::string> mapped_files() {
  std::vector<HMODULE> modules(4096);
  DWORD bytes = 0;
  EnumProcessModules(GetCurrentProcess(), modules.data(), 4096 * sizeof(HMODULE), &bytes);
  modules.resize(bytes / sizeof(HMODULE));
  std::set<std::string> files;
  for (const HMODULE module : modules) {
    std::wstring path(4096, L'\0');
    path.resize(GetModuleFileNameW(module, path.data(), 4096));
    files.insert(base::to_utf8(path));
  }
  return files;
}

int64_t count_mappings() {
  int64_t count = 0;
  MEMORY_BASIC_INFORMATION region{};
  for (const char* at = nullptr; VirtualQuery(at, &region, sizeof region);
       at += region.RegionSize) {
    if (region.State == MEM_COMMIT && region.Type != MEM_PRIVATE) ++count;
  }
  return count;
}

// Wine's GetProcessHandleCount always says 0, so each handle that there could be is tried.
int64_t count_open_files() {
  int64_t count = 0;
  for (LONG handle = 4; handle < 1 << 14; handle += 4) {
    if (DWORD flags = 0; GetHandleInformation(LongToHandle(handle), &flags)) ++count;
  }
  return count;
}

int64_t heap_bytes() {
  const auto heap = reinterpret_cast<HANDLE>(_get_heap_handle());
  int64_t bytes = 0;
  HeapLock(heap);
  for (PROCESS_HEAP_ENTRY entry{}; HeapWalk(heap, &entry);) {
    if ((entry.wFlags & PROCESS_HEAP_ENTRY_BUSY) != 0) bytes += entry.cbData;
  }
  HeapUnlock(heap);
  return bytes;
}

#else

static std::set<std::string> mapped_files() {
  std::set<std::string> files;
  std::ifstream maps("/proc/self/maps");
  for (std::string line; std::getline(maps, line);) {
    if (const size_t start = line.find('/'); start != line.npos) files.insert(line.substr(start));
  }
  return files;
}

int64_t count_mappings() {
  std::ifstream maps("/proc/self/maps");
  return std::count(std::istreambuf_iterator<char>(maps), {}, '\n');
}

int64_t count_open_files() {
  return std::distance(std::filesystem::directory_iterator("/proc/self/fd"), {});
}

int64_t heap_bytes() {
  if (__sanitizer_get_current_allocated_bytes != nullptr) {
    return static_cast<int64_t>(__sanitizer_get_current_allocated_bytes());
  }
  return static_cast<int64_t>(mallinfo2().uordblks + mallinfo2().hblkhd);
}

#endif

int64_t count_mapped(const std::string& part) {
  return std::ranges::count_if(
      mapped_files(), [&](const std::string& file) { return file.find(part) != file.npos; });
}

}  // namespace aicf::test
