#include <aicf/base/path.hpp>
#include <algorithm>

#include "cli/commands.hpp"
#include "cli/json.hpp"
#include "cli/session.hpp"
#include "cli/templates.hpp"
#include "core/api/installation.hpp"
#include "formats/error.hpp"
#include "formats/names.hpp"
#include "formats/text.hpp"
#include "platform/file.hpp"

namespace aicf::cli {
namespace {

namespace fs = std::filesystem;
using base::quote;
using base::to_path;
using base::to_utf8;
using formats::reject;
using Files = std::map<std::string, std::string>;

constexpr size_t kLongestName = 64;

constexpr const char* kNewDetails =
    R"(The project has a working kernel, the problems to race it on, and a README with the next steps.
No file that exists is ever changed.

  cuda   a GPU kernel, built by nvcc and CMake
  jit    a GPU kernel and its description, compiled at run time with no build step
  cpp    a CPU kernel on the C++ SDK
  c      a CPU kernel on the plain C ABI

Examples:
  aicf new my_gemm --op gemm
  aicf new kernels/my_softmax --op softmax --lang jit)";

void require_one_of(const std::string& word, const std::vector<std::string>& known,
                    std::string_view what) {
  if (std::ranges::count(known, word) != 0) return;
  reject("there is no template for the {} {}{}", what, quote(word), base::suggestion(word, known));
}

std::vector<std::string> built_in_ops() {
  const core::Context context(
      {.ignore_environment = true, .parsed_manifest = {{.bundled = false}}});
  std::vector<std::string> names;
  for (const auto& op : context.registry()->ops()) names.push_back(op->name());
  return names;
}

/// It names a plugin, a CMake target and files.
void require_usable(const std::string& name) {
  std::string identifier = "_" + name;
  std::ranges::replace(identifier, '-', '_');
  if (name.empty() || name.size() > kLongestName || name.front() == '-' ||
      !base::is_identifier(identifier)) {
    reject("{} cannot name a plugin: use up to {} letters, digits, '_' and '-', and no '-' first",
           quote(name), kLongestName);
  }
  for (const char* target : {"all", "clean", "cmake_check_build_system", "depend", "edit_cache",
                             "help", "install", "preinstall", "rebuild_cache"}) {
    if (name == target) reject("CMake keeps the name {} for itself; choose another", quote(name));
  }
  std::error_code no_folder;
  for (const fs::path& file :
       fs::directory_iterator(to_path(core::bundled_plugin_folder()), no_folder)) {
    if (file.stem() == name)
      reject("a bundled plugin is named {}; choose another name", quote(name));
  }
}

/// As it may stand between double quotes in CMake.
std::string cmake_text(std::string_view text) {
  std::string escaped;
  for (const char c : text) {
    if (c == '\\' || c == '"' || c == '$' || c == ';') escaped += '\\';
    escaped += c;
  }
  return escaped;
}

/// Writes all of the files or none.
void create(const fs::path& folder, const Files& files) {
  std::error_code error;
  for (const auto& [name, text] : files) {
    if (fs::exists(fs::symlink_status(folder / name, error))) {
      reject("{} exists, so nothing was written; choose another name", to_utf8(folder / name));
    }
  }
  std::vector<fs::path> made;
  try {
    for (const auto& [name, text] : files) {
      fs::path parent;
      for (const fs::path& step : (folder / name).parent_path()) {
        parent /= step;
        if (fs::is_directory(parent, error)) continue;
        if (!fs::create_directory(parent, error)) {
          reject("cannot make the folder {}: {}", to_utf8(parent), error.message());
        }
        made.push_back(parent);
      }
      platform::write_file(to_utf8(folder / name), text);
      made.push_back(folder / name);
    }
  } catch (...) {
    for (; !made.empty(); made.pop_back()) fs::remove(made.back(), error);
    throw;
  }
}

class NewCommand : public Command {
 public:
  Usage usage() override {
    return {"new",
            "Start a plugin project with a working kernel",
            {{"name", &place_, "NAME", "The plugin's name and folder; it may be a path", true},
             {"--op", &op_, "OP", "A built-in op, such as gemm or softmax (default: add)"},
             {"--lang", &language_, "LANG",
              "cuda, jit, cpp or c (default: cuda if there is a GPU, else cpp)"}},
            kNewDetails};
  }

  Status run(const CommonOptions& common) override {
    if (place_.empty()) reject("the name is empty");
    const fs::path folder = to_path(platform::absolute_path(place_));
    const std::string name = to_utf8(folder.filename());
    require_usable(name);
    if (op_.find('.') != std::string::npos) {
      reject("only built-in ops have templates; docs/plugins.md shows how to add one like {}",
             quote(op_));
    }
    require_one_of(op_, built_in_ops(), "op");
    if (language_.empty()) language_ = core::Device::parse(common.device).is_gpu() ? "cuda" : "cpp";
    require_one_of(language_, {"c", "cpp", "cuda", "jit"}, "language");

    Templates templates{.folder = to_path(core::install_prefix()) / "share/aicf/templates",
                        .values = {{"name", name},
                                   {"op", op_},
                                   {"aicf", "aicf"},
                                   {"prefix", cmake_text(core::install_prefix())}},
                        .conditions = {op_, language_}};
    const Files files = templates.project();
    templates.values["aicf"] =
        core::command_is_on_path() ? "aicf" : formats::shell_word(core::command_path());
    const std::string steps = templates.part("steps");
    create(folder, files);

    std::vector<std::string> names;
    for (const auto& file : files) names.push_back(file.first);
    if (common.json) {
      print_json({{"name", name},
                  {"op", op_},
                  {"lang", language_},
                  {"path", to_utf8(folder)},
                  {"files", names}});
      return AICF_OK;
    }
    print_line(fmt::format("Wrote a {} kernel for {} to {}:\n  {}\n\nNow check it, and race it:",
                           language_, op_, to_utf8(folder), base::join(names, "  ")));
    print_line("  cd " + formats::shell_word(place_.starts_with('~') ? to_utf8(folder) : place_));
    for (const std::string_view step : base::split(base::trim(steps), '\n')) {
      print_line(fmt::format("  {}", step));
    }
    return AICF_OK;
  }

 private:
  std::string place_;
  std::string op_ = "add";
  std::string language_;
};

}  // namespace

std::unique_ptr<Command> make_new_command() { return std::make_unique<NewCommand>(); }

}  // namespace aicf::cli
