#include "loader/private_dependencies.hpp"

#include <aicf/base/path.hpp>
#include <algorithm>

#include "formats/error.hpp"
#include "loader/file_state.hpp"
#include "loader/linker.hpp"

namespace aicf::loader {
namespace {

bool is_loaded_by_program(const std::string& file) {
  const std::string name = base::to_utf8(base::to_path(file).filename());
  return std::ranges::any_of(os::modules_named(name),
                             [](const std::string& path) { return original_of(path).empty(); });
}

class DependencyCopier {
 public:
  DependencyCopier(const CopyOrder& plugin, const os::Linkage& linkage)
      : plugin_(&plugin), statics_(&linkage.inline_statics) {}

  // As with the system, a name means the file that was first found for it.
  void add_to(CopyOrder& order, const os::Linkage& linkage,
              std::vector<std::string> inherited_rpath) {
    const std::string folder = platform::folder_of(order.original.path);
    const std::vector<std::string> path = os::search_path(linkage, folder, inherited_rpath);
    for (const std::string& name : linkage.libraries) {
      if (files_.contains(name)) continue;
      const std::string file = os::find_private_library(name, folder, path);
      files_[name] = file.empty() || is_loaded_by_program(file) ? "" : file;
    }
    for (const std::string& name : linkage.libraries) {
      const std::string& file = files_[name];
      if (file.empty()) continue;
      // While it is being copied its entry is null, which ends a cycle.
      if (copies_.try_emplace(file).second) copies_[file] = copy(file, inherited_rpath);
      if (copies_[file] != nullptr) order.dependencies[name] = copies_[file];
    }
  }

 private:
  SharedCopy copy(const std::string& file, const std::vector<std::string>& inherited_rpath) try {
    CopyOrder order{.original = {file, change_mark(file)},
                    .cache_folder = plugin_->cache_folder,
                    .refuses_open_writer = plugin_->refuses_open_writer};
    const os::Linkage linkage = os::vet_library(BinaryFile(file));
    // It will use the plugin's instance of those, and so cannot serve another build too.
    if (std::ranges::find_first_of(linkage.inline_statics, *statics_) !=
        linkage.inline_statics.end()) {
      order.owner = plugin_->original;
    }
    add_to(order, linkage, inherited_rpath);
    return Copy::of(order);
  } catch (const base::Error& error) {
    formats::reject("it needs {}, but {}", file, error.what());
  }

  const CopyOrder* plugin_;
  const std::vector<std::string>* statics_;
  std::map<std::string, std::string> files_;  // by name; empty for one that is not private
  std::map<std::string, SharedCopy> copies_;  // by file
};

}  // namespace

void add_private_dependencies(CopyOrder& plugin, const os::Linkage& linkage) {
  if (!linkage.libraries.empty()) DependencyCopier(plugin, linkage).add_to(plugin, linkage, {});
}

}  // namespace aicf::loader
