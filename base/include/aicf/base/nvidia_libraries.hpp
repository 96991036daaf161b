// How the bundled plugins get NVIDIA's libraries from the host. Both sides come from one build, so
// this is no part of the ABI.
#pragma once

#include <aicf/abi.h>

#include <aicf/base/error.hpp>
#include <array>
#include <filesystem>

namespace aicf::base {

enum class NvidiaLibrary { kCublas, kNvrtc, kCudnn };

struct NvidiaFile {
  const char* path;
  const char* build;  ///< differs between builds of the library
};

/// What the host's `get_extension` returns for this name. It lasts as long as the process.
constexpr const char* kNvidiaExtension = "aicf.nvidia_libraries";

/// The first two return null with a message that names the cure.
struct NvidiaServices {
  /// It opens nothing. The file stays the same for the process and its workers.
  const NvidiaFile* (*find)(NvidiaLibrary library, int cuda_major, char* message, uint64_t size);
  /// Returns the system's handle. The library is never closed.
  void* (*open)(NvidiaLibrary library, const char* path, char* message, uint64_t size);
  /// For `init`: the instance's variants are listed as unavailable, and serve no call.
  void (*withdraw)(void* self, const char* reason);
};

/// A plugin's end of those services. A library that cannot be had throws NOT_IMPLEMENTED.
class NvidiaLibraries {
 public:
  explicit NvidiaLibraries(const AicfHost& host)
      : services_(
            static_cast<const NvidiaServices*>(host.get_extension(host.self, kNvidiaExtension))) {}

  [[nodiscard]] const NvidiaFile& find(NvidiaLibrary library, int cuda_major) const {
    return *ask(services().find, library, cuda_major);
  }
  [[nodiscard]] void* open(NvidiaLibrary library, const char* path) const {
    return ask(services().open, library, path);
  }
  void withdraw(const AicfHost& host, const char* reason) const {
    services().withdraw(host.self, reason);
  }

 private:
  [[nodiscard]] const NvidiaServices& services() const {
    if (services_ != nullptr) return *services_;
    throw Error(AICF_NOT_IMPLEMENTED, "needs the aicf that it came with");
  }

  template <class Result, class Argument>
  static Result* ask(Result* (*service)(NvidiaLibrary, Argument, char*, uint64_t),
                     NvidiaLibrary library, Argument argument) {
    std::array<char, 1024> message{};
    if (Result* result = service(library, argument, message.data(), message.size())) return result;
    throw Error(AICF_NOT_IMPLEMENTED, message.data());
  }

  const NvidiaServices* services_;
};

/// The CUDA headers that go with NVRTC's file, as a toolkit, a Linux distribution, conda or pip
/// lays them out. Empty if there are none.
inline std::filesystem::path cuda_headers_beside(const std::filesystem::path& nvrtc) {
  std::error_code error;
  const std::filesystem::path home = std::filesystem::canonical(nvrtc, error).parent_path();
  for (const char* relative : {"../include", "../../include", "../../cuda_runtime/include"}) {
    if (is_regular_file(home / relative / "cuda_fp16.h", error)) return home / relative;
  }
  return {};
}

/// The name of one of NVIDIA's pip packages, such as "cublas", for a major version of CUDA.
inline std::string pip_package(const std::string& name, int cuda_major) {
  const bool has_suffix = cuda_major < 13 || name == "cudnn";
  return "nvidia-" + name + (has_suffix ? "-cu" + std::to_string(cuda_major) : "");
}

}  // namespace aicf::base
