// A kernel's code with every header that it includes, read once. NVRTC is given this snapshot and
// no path to the author's files, so what it compiles is what was hashed, whatever is edited since.
#pragma once

#include <functional>

#include "files.hpp"

namespace aicf::jit {

struct Sources {
  struct File {
    std::string name;  // by which the files here include it
    std::string text;
  };
  std::vector<File> files;  // the first is the kernel's own
  std::string hash;         // of their contents, and of no path
};

/// Is told of each path before it is looked at, whether or not there is a file.
using Watch = std::function<void(const Path&)>;

/// Follows #include lines, even those that an #if leaves out. A name that is in none of the folders
/// and is not embedded is left to NVRTC, as one of CUDA's.
Sources read_cuda(const Path& source, const std::vector<Path>& include_paths, const Watch& watch);

/// Rejects a file that is no whole cubin, since the driver is not told its length.
Sources read_cubin(const Path& source);
Sources read_ptx(const Path& source);

/// A header that was built into the plugin, or "".
std::string_view embedded_header(std::string_view name);

/// A line that makes the compiler's messages name this place.
std::string line_directive(std::string_view path, int64_t line);

}  // namespace aicf::jit
