// How the system opens a library and finds what it depends on.
#pragma once

#include <memory>
#include <string>
#include <system_error>
#include <vector>

#include "loader/image.hpp"

namespace aicf::loader::os {

/// How to open a library, and what must last while that is done or its failure is explained.
struct OpeningScope {
  unsigned mode;  // for Boost.DLL
  std::shared_ptr<void> state{};
};
/// `original` is the library's own path, also when a copy is opened.
OpeningScope prepare_to_open(const std::string& original);

/// Why this thread's last attempt to open the library failed, in plain words.
std::string explain_load_failure(const std::string& path, std::error_code error);

/// A library that is open in this process.
struct Module {
  void* handle;
  std::string path;
};
/// Those that an open library is linked to directly, less the system's runtimes and the CUDA
/// driver.
std::vector<Module> modules_needed_by(void* library);
/// It stays open until the process ends.
void pin(const Module& module);
/// The paths of the open libraries whose file has this name, or a link of it beside it.
std::vector<std::string> modules_named(const std::string& file_name);

/// Where the library in `folder` looks first for those that it needs. `inherited` is the RPATH of
/// the libraries that led to it, and gains its own.
std::vector<std::string> search_path(const Linkage& linkage, const std::string& folder,
                                     std::vector<std::string>& inherited);

/// The file of a needed library, if it is built or shipped along with the one in `folder`. Empty
/// for one that is installed, which package managers never overwrite in place, and on Windows,
/// which lets nobody do that.
std::string find_private_library(const std::string& name, const std::string& folder,
                                 const std::vector<std::string>& search_path);

/// Makes `fork` wait a little, so that a child finds no library half opened and no lock held.
class ForkDelay {
 public:
  ForkDelay();
  ~ForkDelay();
  ForkDelay(const ForkDelay&) = delete;
  ForkDelay& operator=(const ForkDelay&) = delete;
};

}  // namespace aicf::loader::os
