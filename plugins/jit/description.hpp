// A kernel's TOML description, read and validated. docs/reference/jit.md specifies the format.
#pragma once

#include <aicf/sdk/plugin.hpp>
#include <set>

#include "signature.hpp"

namespace aicf::jit {

constexpr size_t kMaxArguments = 64;

enum class Language { kCuda, kPtx, kCubin };

/// "sm_80" is 80. "sm_90a" is exact: it runs on that compute capability alone.
struct Architecture {
  int32_t capability = 0;
  bool exact = false;

  static Architecture parse(std::string_view text);
  [[nodiscard]] std::string name() const { return cat("sm_", capability, exact ? "a" : ""); }
};

struct Constant {
  std::string name;
  std::vector<int64_t> values;
  bool is_list = false;
  bool is_bool = false;
};

/// One value for each constant.
struct Configuration {
  std::string variant_name;
  std::vector<int64_t> values;
};

/// A name in an expression. A `place` is the start of a message: the path, line and key.
struct Use {
  enum class Kind {
    kProblem,       // its value is needed before any launch
    kArgument,      // in a number that the kernel is passed
    kFloatArgument  // alone in f32() or f64()
  };
  std::string name;
  Kind kind;
  std::string place;
};

/// An entry of `understands`.
struct Claim {
  std::string text;
  std::string place;
};

struct Description {
  std::string path;
  std::string text;
  sdk::VariantInfo info;  // its name is the file's, less ".toml"
  bool is_built_in = false;
  std::string signature;  // if it declares its op
  AicfPriority priority = AICF_PRIORITY_GENERIC;

  std::string source;  // relative to the description
  Language language = Language::kCuda;
  std::string kernel;
  Architecture architecture;
  Names compiler_options;
  std::vector<Constant> constants;
  std::vector<Configuration> configurations;

  std::vector<AicfDtype> dtypes;  // of T; one AICF_DTYPE_NONE if there is no T
  std::vector<Operand> operands;  // inputs, then outputs
  std::vector<Argument> arguments;
  std::vector<Expression> requirements;
  std::vector<Expression> grid;
  std::vector<Expression> block;
  Expression shared_memory;
  Expression workspace;

  std::set<std::string, std::less<>> integers;  // the names that it declares itself
  std::vector<Use> uses;
  std::vector<Claim> claims;

  // Lines for messages about mistakes that show only later.
  int64_t source_line = 1;
  int64_t kernel_line = 1;
  int64_t arguments_line = 1;
  std::string inputs_place;
  std::string outputs_place;

  /// Reads `text`, or rejects it with the path and line. What was read up to then stays.
  /// What it says of a plugin's op is left for `link` to check.
  void parse(std::span<const AicfOpDesc* const> built_in_ops);
};

/// Whether TOML text that has no source beside it looks like a description all the same.
bool names_a_kernel(std::string_view text);

}  // namespace aicf::jit
