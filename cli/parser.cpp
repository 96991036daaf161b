#include <CLI/CLI.hpp>
#include <aicf/base/error.hpp>
#include <charconv>
#include <cstdio>
#include <new>
#include <span>

#include "cli/command.hpp"
#include "cli/terminal.hpp"
#include "formats/error.hpp"
#include "formats/names.hpp"
#include "platform/system.hpp"

namespace aicf::cli {
namespace {

/// Shows a value by its name alone, and a positional one without CLI11's own name for it.
class Help : public CLI::Formatter {
  std::string make_option_opts(const CLI::Option* option) const override {
    return (option->get_positional() ? "" : " ") + option->get_type_name();
  }
  std::string make_option_name(const CLI::Option* option, bool positional) const override {
    return positional ? "" : Formatter::make_option_name(option, positional);
  }
  std::string make_option_usage(const CLI::Option* option) const override {
    return option->get_type_name();
  }
};

// CLI11 would wrap a negative number around, and read a leading zero as octal.
void parse_count(const std::string& names, const std::string& text, uint64_t& value) {
  const char* end = text.data() + text.size();
  const auto [stop, error] = std::from_chars(text.data(), end, value);
  if (error != std::errc() || stop != end) {
    throw CLI::ValidationError(names, "\"" + text + "\" is not a whole number from 0 up");
  }
}

CLI::Option* bind(CLI::App& app, const Option& option, bool* target) {
  return app.add_flag(option.names, *target, option.help);
}

CLI::Option* bind(CLI::App& app, const Option& option, uint64_t* target) {
  return app.add_option_function<std::string>(
      option.names,
      [names = option.names, target](const std::string& text) {
        parse_count(names, text, *target);
      },
      option.help);
}

CLI::Option* bind(CLI::App& app, const Option& option, std::vector<std::string>* target) {
  // A named option takes one value each time, or it would swallow the inputs that follow it.
  const bool positional = option.names.front() != '-';
  return app.add_option(option.names, *target, option.help)->allow_extra_args(positional);
}

template <class Value>
CLI::Option* bind(CLI::App& app, const Option& option, Value* target) {
  return app.add_option(option.names, *target, option.help);
}

void add_options(CLI::App& app, const std::vector<Option>& options, const std::string& heading) {
  for (const Option& option : options) {
    std::visit([&](auto* target) { return bind(app, option, target); }, option.target)
        ->type_name(option.value_name)
        ->required(option.required)
        ->group(option.help.empty() ? "" : heading);
  }
}

std::vector<Option> describe(CommonOptions& common) {
  return {{"--manifest", &common.manifest, "FILE",
           "The manifest (default: AICF_MANIFEST, else the installed one)"},
          {"--plugin", &common.plugins, "FILE", "Load this plugin library too"},
          {"--device", &common.device, "DEVICE",
           "cpu, cuda or cuda:N (default: the GPU if there is one)"},
          {"--json", &common.json, "", "Print the result as JSON"}};
}

CLI::App* add_command(CLI::App& root, const Program& program, const Usage& usage) {
  const size_t space = usage.name.find(' ');
  if (space == std::string::npos) return root.add_subcommand(usage.name, usage.summary);
  const std::string group_name = usage.name.substr(0, space);
  for (const Group& group : program.groups) {
    const auto is_it = [&](const CLI::App* app) { return app->get_name() == group.name; };
    if (group.name == group_name && root.get_subcommands(is_it).empty()) {
      root.add_subcommand(group.name, group.summary)->footer("");
    }
  }
  return root.get_subcommand(group_name)
      ->add_subcommand(usage.name.substr(space + 1), usage.summary);
}

Status fail(Status status, const std::string& message) {
  warn(message);
  return status;
}

/// CLI11 would call a misspelt command an unexpected argument.
void require_known_command(CLI::App& root, std::span<char*> words) {
  CLI::App* parent = &root;
  for (const std::string word : words) {
    std::vector<std::string> names;
    for (const CLI::App* child : parent->get_subcommands({})) names.push_back(child->get_name());
    if (names.empty() || word.starts_with('-')) return;
    if (std::ranges::count(names, word) == 0) {
      formats::reject("there is no command {}{}", base::quote(word), base::suggestion(word, names));
    }
    parent = parent->get_subcommand(word);
  }
}

int parse_and_run(const Program& program, int argc, char** argv) {
  CLI::App root(program.summary, program.name);
  root.formatter(std::make_shared<Help>());
  root.get_formatter()->column_width(28);
  root.allow_windows_style_options(false);  // they would swallow paths that start with a slash
  root.require_subcommand(0, 1);
  root.set_version_flag("--version", program.name + " " AICF_VERSION, "Print the version");
  CommonOptions common;
  std::vector<CLI::App*> parsers;
  for (const auto& command : program.commands) {
    const Usage usage = command->usage();
    CLI::App* parser = usage.name.empty() ? &root : add_command(root, program, usage);
    add_options(*parser, usage.options, "Options");
    add_options(*parser, describe(common), "Options of every command");
    parser->footer(usage.details);
    parsers.push_back(parser);
  }
  if (!program.details.empty()) root.footer(program.details);

  require_known_command(root, std::span(argv, argc).subspan(1));
  try {
    root.parse(argc, argv);
  } catch (const CLI::Success& request) {
    return root.exit(request);
  } catch (const CLI::ParseError& error) {
    return fail(AICF_INVALID_ARGUMENT, error.what() + std::string("; see --help"));
  }
  for (size_t index = 0; index < parsers.size(); ++index) {
    if (parsers[index]->parsed()) return program.commands[index]->run(common);
  }
  return fail(AICF_INVALID_ARGUMENT, "a command is needed\n\n" + root.help());
}

}  // namespace

int run_program(const Program& program, int argc, char** argv) {
  try {
    platform::prepare_console();
    std::vector<std::string> words = platform::utf8_arguments(argc, argv);
    std::vector<char*> pointers(words.size());
    std::ranges::transform(words, pointers.begin(), [](std::string& word) { return word.data(); });
    const int status = parse_and_run(program, static_cast<int>(words.size()), pointers.data());
    if (std::fflush(stdout) == 0 && std::ferror(stdout) == 0) return status;
    return fail(AICF_ERROR, "the result could not be written to standard output");
  } catch (const base::Error& error) {
    return fail(error.status(), error.what());
  } catch (const std::bad_alloc&) {
    return fail(AICF_ERROR, "out of memory");
  } catch (const std::exception& error) {
    return fail(AICF_ERROR, error.what());
  }
}

}  // namespace aicf::cli
