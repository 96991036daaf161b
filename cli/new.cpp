#include <aicf/base/path.hpp>
#include <algorithm>
#include <random>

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
  triton a Triton kernel and its launcher, in one .py file
  cpp    a CPU kernel on the C++ SDK
  c      a CPU kernel on the plain C ABI

An op vendor.name that no plugin defines is a new one. The project then has its signature and its
reference too, in Python.

Examples:
  aicf new my_gemm --op gemm
  aicf new kernels/my_softmax --op softmax --lang jit
  aicf new my_square --op mine.square --lang triton
  aicf new other_square --op mine.square --plugin my_square/my_square.py)";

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
  templates.values["op_plugin_path"] = formats::toml_string(
      templates.holds("op_file") ? to_utf8(to_path(plugin->path()).filename()) : plugin->path());
  templates.values["op_plugin_options"] = toml_text(Json::parse(plugin->options_json()));
  if (plugin->options_json() != "{}") templates.conditions.emplace_back("has_options");
}

std::string kernel_name(const std::string& op) {
  std::string name = op.substr(op.rfind('.') + 1) + "_kernel";
  std::ranges::replace(name, '-', '_');
  return base::is_identifier(name) ? name : "op_" + name;
}

/// The kernel and its launcher, which take those operands. The output is the last.
void add_triton_code(const std::string& starter, const std::vector<std::string>& operands,
                     Templates& templates) {
  std::vector<std::string> pointers;
  std::vector<std::string> loads;
  for (const std::string& name : operands) {
    pointers.push_back(name + "_start");
    loads.push_back(
        fmt::format("    {0} = tl.load({0}_start + at, mask=at < n).to(tl.float32)", name));
  }
  loads.pop_back();
  templates.values["names"] = base::join(operands, ", ");
  templates.values["pointers"] = base::join(pointers, ", ");
  templates.values["triton_loads"] = base::join(loads, "\n");
  for (const char* word : {"triton_element", "triton_kernel", "triton_launcher"}) {
    templates.values[word] = templates.section(starter, word);
  }
}

std::string cases_text(std::vector<formats::ProblemSpec> cases, const std::string& op,
                       const std::string& lines) {
  for (const std::string_view line : base::split(lines, '\n')) {
    if (!line.empty()) cases.push_back(formats::parse_sample(op, line));
  }
  std::string tables;
  for (const formats::ProblemSpec& problem : cases) tables += formats::format_case({problem});
  return tables.substr(0, tables.size() - 1);
}

/// For a .py file that defines its op, nothing needs to be loaded.
void add_new_script(Templates& templates) {
  const std::string op = templates.values["op"];
  templates.conditions.emplace_back("formula");
  templates.values["manifest"] = "";
  templates.values["kernel"] = kernel_name(op);
  templates.values["cases"] = cases_text({}, op, templates.section("parts/new_starter", "cases"));
  add_triton_code("triton/new_op", {"x", "out"}, templates);
}

/// Adds all that depends on the op: its starter kernel if it has one, and the outline around it.
void add_op(const core::Registry& registry, const core::Op& op, Templates& templates) {
  const bool on_gpu = templates.holds("gpu");
  const std::string formula =
      templates.holds("new_op") ? "parts/new_starter" : "starters/" + op.name();
  const bool has_formula = templates.has_file(formula);
  const std::string starter = has_formula ? formula : "parts/no_formula";
  const bool has_triton = templates.has_file("triton/" + op.name());
  if (templates.holds("triton") ? has_triton : has_formula)
    templates.conditions.emplace_back("formula");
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

  templates.values["cases"] =
      cases_text(outline.samples, op.name(), templates.section(starter, "cases"));

  std::vector<std::string> operands;
  for (const Outline::Operand& operand : outline.operands) {
    if (!operand.is_optional()) operands.push_back(operand.name());
  }
  add_triton_code(has_triton ? "triton/" + op.name() : "parts/triton_empty", operands, templates);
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

bool is_new_op(const std::string& op, const core::Registry& registry) {
  const size_t dot = op.find('.');
  if (dot == std::string::npos || op.starts_with("aicf.") || registry.find_op(op)) return false;
  const auto is_allowed = [](char c) { return base::is_word_character(c) || c == '.' || c == '-'; };
  if (dot == 0 || op.ends_with('.') || op.size() > kLongestName ||
      !std::ranges::all_of(op, is_allowed)) {
    reject("{} cannot name an op: write vendor.name, in up to {} letters, digits, '_' and '-'",
           quote(op), kLongestName);
  }
  return true;
}

/// The outline of a compiled kernel comes from the op's description, so the op's file is loaded.
void add_op_file(core::ContextOptions options, Templates& templates) {
  templates.conditions.emplace_back("op_file");
  const std::string name = templates.values["name"] + "_op.py";
  const fs::path scratch =
      fs::temp_directory_path() / fmt::format("aicf-new-{}", std::random_device()());
  create(scratch, {{name, templates.section("project/NAME_op.py", "op_file")}});
  const std::shared_ptr<void> remover(nullptr, [&](void*) {
    std::error_code ignored;
    fs::remove_all(scratch, ignored);
  });
  options.plugin_files.push_back(to_utf8(scratch / name));
  const core::Context context(options);
  add_op(*context.registry(), *context.registry()->op(templates.values["op"]), templates);
}

class NewCommand : public Command {
 public:
  Usage usage() override {
    return {"new",
            "Start a plugin project for an op",
            {{"name", &place_, "NAME", "The plugin's name and folder; it may be a path", true},
             {"--op", &op_, "OP", "Any op that `aicf describe` lists, or a new one (default: add)"},
             {"--lang", &language_, "LANG",
              "cuda, jit, triton, cpp or c (default: cuda if there is a GPU, else cpp)"}},
            kNewDetails};
  }

  Status run(const CommonOptions& common) override {
    if (place_.empty()) reject("the name is empty");
    const fs::path folder = to_path(platform::absolute_path(place_));
    const std::string name = to_utf8(folder.filename());
    require_usable(name);
    if (language_.empty()) language_ = core::Device::parse(common.device).is_gpu() ? "cuda" : "cpp";
    const bool on_gpu =
        base::choose(language_, {"c", "cpp", "cuda", "jit", "triton"}, "language") >= 2;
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
    const bool is_new = is_new_op(op_, *registry);
    if (is_new && language_ == "jit") templates.conditions[0] = "script_jit";
    if (templates.holds("script_jit") || language_ == "triton")
      templates.conditions.emplace_back("script");
    if (is_new) templates.conditions.emplace_back("new_op");
    if (!is_new) {
      add_op(*registry, *registry->op(op_), templates);
    } else if (templates.holds("script")) {
      add_new_script(templates);
    } else {
      add_op_file(context_options(common), templates);
    }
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
    print_line(fmt::format("Wrote a {} kernel for {}{} to {}:\n  {}\n", language_,
                           is_new ? "the new op " : "", op_, to_utf8(folder),
                           base::join(names, "  ")));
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
