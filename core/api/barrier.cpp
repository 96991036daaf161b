#include "core/api/barrier.hpp"

#include <algorithm>
#include <string>

#include "formats/error.hpp"
#include "platform/process.hpp"

namespace aicf::core {
namespace {

// Plain pointers, so that a call from a destructor that runs late at a thread's end still works.
thread_local std::string* error_storage = nullptr;
thread_local const char* last_error = "";

}  // namespace

Status fail(Status status, const char* message) noexcept {
  last_error = "there is not enough memory";
  base::guarded(nullptr, 0, [&] {
    if (error_storage == nullptr) {
      error_storage = std::make_unique<std::string>().release();
      platform::at_thread_end([storage = error_storage] {
        delete storage;
        error_storage = nullptr;
        last_error = "";
      });
    }
    last_error = error_storage->assign(message).c_str();
  });
  return status;
}

void refuse_null(const char* name) { formats::reject("{} is null", name); }

// A caller built for a later version may set a field that this one would silently ignore.
void check_size(const void* sized, uint32_t least, uint32_t known, const char* type) {
  constexpr uint32_t kMaxStructBytes = 1 << 16;
  const uint32_t size = struct_size_of(sized);
  if (size < least || size > kMaxStructBytes) {
    formats::reject("the struct_size of the {} is {}, where this version's is {}", type, size,
                    known);
  }
  const auto* bytes = static_cast<const std::byte*>(sized);
  if (std::all_of(bytes + std::min(known, size), bytes + size,
                  [](std::byte byte) { return byte == std::byte{0}; })) {
    return;
  }
  formats::reject("the {} sets a field that aicf {} does not have", type, aicf_version());
}

}  // namespace aicf::core

const char* AICF_CALL aicf_last_error() { return aicf::core::last_error; }
