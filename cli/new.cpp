#include <aicf/base/path.hpp>
#include <algorithm>

#include "cli/commands.hpp"
#include "cli/json.hpp"
#include "cli/outline_code.hpp"
#include "cli/session.hpp"
#include "core/api/installation.hpp"
#include "formats/error.hpp"
#include "formats/names.hpp"
#include "formats/text.hpp"
#include "formats/toml_reader.hpp"
#include "formats/workload.hpp"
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
    R"(The project has a kernel, the problems to race it on, and a README with the next steps. For an
op with no starter kernel, the kernel's body is yours to write. No file that exists is ever changed.

  cuda   a GPU kernel, built by nvcc and CMake
  jit    a GPU kernel and its description, compiled at run time with no build step
  cpp    a CPU kernel on the C++ SDK
  c      a CPU kernel on the plain C ABI

Examples:
  aicf new my_gemm --op gemm
  aicf new kernels/my_softmax --op softmax --lang jit
  aicf new my_square --op mine.square --plugin build/square.so)";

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

/// A plugin's options, as they were written in its manifest.
std::string toml_text(const Json& value) {
  if (value.is_string()) return formats::toml_string(value.get<std::string>());
  if (!value.is_structured()) return value.dump();
  std::vector<std::string> items;
  for (const auto& item : value.items()) {
    const std::string key = value.is_object() ? formats::toml_string(item.key()) + " = " : "";
    items.push_back(key + toml_text(item.value()));
  }
  return base::cat(value.is_object() ? "{" : "[", base::join(items, ", "),
                   value.is_object() ? "}" : "]");
}

/// The project's manifest loads the plugin that defines its op, unless that came with aicf.
void bring_plugin(const core::Op& op, Templates& templates) {
  templates.values["manifest"] = "";
  const auto& plugin = op.plugin();
  if (plugin == nullptr) return;
  if (plugin->name() == templates.values["name"]) {
    reject("the plugin that defines {} is named {}; choose another name", op.name(),
           quote(plugin->name()));
  }
  std::error_code error;
  const fs::path bundled = to_path(core::bundled_plugin_folder());
  if (fs::equivalent(to_path(plugin->path()).parent_path(), bundled, error)) return;
  templates.conditions.emplace_back("foreign_op");
  templates.values["manifest"] = " --manifest plugin_manifest.toml";
  templates.values["op_plugin"] = plugin->name();
  templates.values["op_plugin_path"] = formats::toml_string(plugin->path());
  templates.values["op_plugin_options"] = toml_text(Json::parse(plugin->options_json()));
  if (plugin->options_json() != "{}") templates.conditions.emplace_back("has_options");
}

std::string kernel_name(const std::string& op) {
  std::string name = op.substr(op.rfind('.') + 1) + "_kernel";
  std::ranges::replace(name, '-', '_');
  return base::is_identifier(name) ? name : "op_" + name;
}

/// Adds all that depends on the op: its starter kernel if it has one, and the outline around it.
void add_op(const core::Registry& registry, const core::Op& op, Templates& templates) {
  const bool on_gpu = templates.holds("gpu");
  const bool has_formula = templates.has_file("starters/" + op.name());
  const std::string starter = has_formula ? "starters/" + op.name() : "parts/no_formula";
  if (has_formula) templates.conditions.emplace_back("formula");
  templates.values["op_version"] = std::to_string(op.version());
  templates.values["kernel"] = kernel_name(op.name());
  if (op.version() != 1) templates.conditions.emplace_back("later_version");
  bring_plugin(op, templates);

  const Outline outline = Outline::of(registry, op,
                                      {.on_gpu = on_gpu,
                                       .has_formula = has_formula,
                                       .signature = templates.section(starter, "signature"),
                                       .strided = templates.section(starter, "strided")});
  if (!has_formula && !on_gpu && op.descriptor().reference != nullptr &&
      (!templates.holds("c") || results_have_c_types(outline))) {
    templates.conditions.emplace_back("reference");
  }
  const auto read_sections = [&](std::initializer_list<const char*> words) {
    for (const char* word : words) templates.values[word] = templates.section(starter, word);
  };
  read_sections({"body", "grid"});
  write_outline(outline, op, templates);
  // The body comes again, since it may use the outline's values.
  read_sections({"element", "constants", "helpers", "bounds", "body", "block", "advice"});
  if (!templates.values["bounds"].empty()) templates.values["bounds"] += ' ';

  std::vector<formats::ProblemSpec> cases = outline.samples;
  const std::string lines = templates.section(starter, "cases");
  for (const std::string_view line : base::split(lines, '\n')) {
    if (!line.empty()) cases.push_back(formats::parse_sample(op.name(), line));
  }
  std::string tables;
  for (const formats::ProblemSpec& problem : cases) tables += formats::format_case({problem});
  templates.values["cases"] = tables.substr(0, tables.size() - 1);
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
            "Start a plugin project for an op",
            {{"name", &place_, "NAME", "The plugin's name and folder; it may be a path", true},
             {"--op", &op_, "OP", "Any op that `aicf describe` lists (default: add)"},
             {"--lang", &language_, "LANG",
              "cuda, jit, cpp or c (default: cuda if there is a GPU, else cpp)"}},
            kNewDetails};
  }

  Status run(const CommonOptions& common) override {
    if (place_.empty()) reject("the name is empty");
    const fs::path folder = to_path(platform::absolute_path(place_));
    const std::string name = to_utf8(folder.filename());
    require_usable(name);
    if (language_.empty()) language_ = core::Device::parse(common.device).is_gpu() ? "cuda" : "cpp";
    const bool on_gpu = base::choose(language_, {"c", "cpp", "cuda", "jit"}, "language") >= 2;
    Templates templates{.folder = to_path(core::install_prefix()) / "share/aicf/templates",
                        .values = {{"name", name},
                                   {"op", op_},
                                   {"aicf", "aicf"},
                                   {"prefix", cmake_text(core::install_prefix())}},
                        .conditions = {language_, on_gpu ? "gpu" : "cpu"}};
    if (!templates.has_file("parts/steps")) {
      throw base::Error(AICF_ERROR,
                        "this install has no templates in " + to_utf8(templates.folder));
    }
    // A built-in op needs no plugin, so a broken manifest does not stand in its way.
    const core::Context context(
        op_.find('.') != std::string::npos
            ? context_options(common)
            : core::ContextOptions{.ignore_environment = true,
                                   .parsed_manifest = {{.bundled = false}}});
    const auto registry = context.registry();
    add_op(*registry, *registry->op(op_), templates);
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
                  {"files", names},
                  {"body", templates.holds("formula")     ? "formula"
                           : templates.holds("reference") ? "reference"
                                                          : "empty"}});
      return AICF_OK;
    }
    print_line(fmt::format("Wrote a {} kernel for {} to {}:\n  {}\n", language_, op_,
                           to_utf8(folder), base::join(names, "  ")));
    print_line(templates.part("status") + "Now check it, and race it:");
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
