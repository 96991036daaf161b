// What a command of `aicf` is. Commands describe their options as data, so that only the parser
// includes CLI11, which is slow to compile.
#pragma once

#include <aicf/abi.h>

#include <cstdint>
#include <memory>
#include <string>
#include <variant>
#include <vector>

namespace aicf::cli {

/// The options that every command takes.
struct CommonOptions {
  std::string manifest;              ///< empty: AICF_MANIFEST, else the installed default
  std::vector<std::string> plugins;  ///< library files to load as well
  std::string device;                ///< as typed; empty: the GPU if there is one
  bool json = false;
};

struct Option {
  /// "--seed" or "-o,--output". A name without dashes is positional.
  std::string names;
  /// Where the value goes. A bool is a flag, and a vector takes one value each time it is given.
  std::variant<bool*, std::string*, std::vector<std::string>*, uint64_t*, double*> target;
  std::string value_name;
  std::string help;  ///< empty hides the option from --help
  bool required = false;
};

struct Usage {
  std::string name;     ///< "run", or "cache show" for a command in a group
  std::string summary;  ///< one line
  std::vector<Option> options;
  std::string details;  ///< printed at the end of --help: remarks and examples
};

class Command {
 public:
  virtual ~Command() = default;
  /// The options point at this object's members, which are filled before `run` is called.
  virtual Usage usage() = 0;
  /// Returns the exit code. A base::Error that escapes is printed, and gives its status instead.
  virtual Status run(const CommonOptions& common) = 0;
};

/// A word that only groups commands, as `cache` does.
struct Group {
  std::string name;
  std::string summary;
};

struct Program {
  std::string name;
  std::string summary;
  std::string details;
  std::vector<Group> groups;
  std::vector<std::unique_ptr<Command>> commands;
};

/// Parses the arguments, runs the command that they name, and returns the exit code.
int run_program(const Program& program, int argc, char** argv);

}  // namespace aicf::cli
