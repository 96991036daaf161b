// Files of code that only this user can reach, and that stay for as long as a process holds them.
#pragma once

#include <memory>
#include <string>
#include <string_view>

namespace aicf::loader::os {

struct HeldFile {
  std::string path;        // children of this process can open it too
  std::string_view bytes;  // all of them
};
using SharedFile = std::shared_ptr<const HeldFile>;

/// This user's folder for such files within a cache folder. It need not exist.
std::string folder_of_copies(const std::string& cache_folder);

/// Writes FOLDER_OF_COPIES/SUBFOLDER/NAME, whole or not at all, and holds it. Null if that fails,
/// or if code cannot run from there.
SharedFile write_and_hold(const std::string& path, std::string_view bytes);

/// Null unless the file is just as `write_and_hold` left it.
SharedFile hold(const std::string& path);

/// A file that needs no cache folder, and goes when it is let go. Null if there can be none.
SharedFile hold_unnamed(const std::string& name, std::string_view bytes);
/// Whether the path is that of such a file, which lies in no folder.
bool is_unnamed(const std::string& path);

void remove_unless_held(const std::string& path);

}  // namespace aicf::loader::os
