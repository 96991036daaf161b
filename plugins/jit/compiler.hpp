// NVRTC. It is found without being opened, and opened by the first compilation.
#pragma once

#include <aicf/base/nvidia_libraries.hpp>
#include <mutex>

#include "sources.hpp"

namespace aicf::jit {

/// What the driver loads: a cubin or PTX, and the kernel's name in it.
struct Binary {
  std::string entry;
  std::string image;
};

class Compiler {
 public:
  /// An empty `library` is the one that the host finds.
  Compiler(const Path& library, const AicfHost& host);

  /// Why it cannot compile, or "".
  [[nodiscard]] const std::string& absence() const { return absence_; }
  /// Differs between builds of NVRTC.
  [[nodiscard]] const std::string& identity() const { return identity_; }

  struct Result {
    std::optional<Binary> binary;  // none after an error
    std::string log;
  };
  /// `program` may include the files of `sources` by their names.
  [[nodiscard]] Result compile(const std::string& program, const Sources& sources,
                               const std::string& kernel, Names options) const;

 private:
  [[nodiscard]] void* library() const;

  base::NvidiaLibraries nvidia_;
  Path path_;
  std::string absence_;
  std::string identity_;
  mutable std::mutex mutex_;
  mutable void* library_ = nullptr;
};

}  // namespace aicf::jit
