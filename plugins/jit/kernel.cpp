#include "kernel.hpp"

#include <aicf/sdk/dtype.hpp>
#include <chrono>

namespace aicf::jit {
namespace {

using Kind = Argument::Kind;

/// A longer message might not fit in the host's buffer for it.
constexpr size_t kLongMessage = 900;

struct DeviceType {
  std::string_view name;
  std::string_view header{};
};

DeviceType device_type(AicfDtype dtype) {
  constexpr DeviceType kTypes[] = {{"void"},
                                   {"double"},
                                   {"float"},
                                   {"__half", "cuda_fp16.h"},
                                   {"__nv_bfloat16", "cuda_bf16.h"},
                                   {"__nv_fp8_e4m3", "cuda_fp8.h"},
                                   {"__nv_fp8_e5m2", "cuda_fp8.h"},
                                   {"int64_t"},
                                   {"int32_t"},
                                   {"int16_t"},
                                   {"int8_t"},
                                   {"uint64_t"},
                                   {"uint32_t"},
                                   {"uint16_t"},
                                   {"uint8_t"},
                                   {"bool"},
                                   {"uint8_t"},
                                   {"uint8_t"},
                                   {"uint8_t"}};
  static_assert(std::size(kTypes) == AICF_F4E2M1 + 1);
  return kTypes[dtype];
}

/// T and the constants. They are no macros, which would break any header that has a T or an N.
std::string declarations(const Description& description, const Configuration& configuration,
                         AicfDtype dtype) {
  std::string code = "#include <aicf/sdk/portable.hpp>\n";
  for (const Operand& operand : description.operands) {
    const std::string_view header = device_type(operand.dtype_with(dtype)).header;
    if (!header.empty()) code += cat("#include <", header, ">\n");
  }
  if (dtype != AICF_DTYPE_NONE) code += cat("using T = ", device_type(dtype).name, ";\n");
  for (size_t i = 0; i < description.constants.size(); ++i) {
    const Constant& constant = description.constants[i];
    code += cat("[[maybe_unused]] constexpr ", constant.is_bool ? "bool " : "int ", constant.name,
                " = ", configuration.values[i], ";\n");
  }
  return code;
}

/// The type of an argument, for aicf_jit_parameters.cuh and for people.
std::pair<std::string, std::string> type_of(const Argument& argument,
                                            const Description& description, AicfDtype dtype) {
  const auto plain = [](const std::string& type) { return std::pair(type, type); };
  switch (argument.kind) {
    case Kind::kI32: return {"Integer<4>", "int"};
    case Kind::kI64: return {"Integer<8>", "int64_t"};
    case Kind::kF32: return plain("float");
    case Kind::kF64: return plain("double");
    case Kind::kSpan: {
      const AicfDtype element = description.operands[argument.operand].dtype_with(dtype);
      return plain(cat("tile::Span<", device_type(element).name, ">"));
    }
    case Kind::kMatrix: return plain("tile::GlobalMatrix");
    case Kind::kTmaLoad: return plain("tile::TmaLoad");
    case Kind::kTmaStore: return plain("tile::TileStore");
    case Kind::kAttributes: return plain("Anything");
    default: return {"Pointer", "a pointer"};
  }
}

/// One line, so that all its messages have the line of `arguments`.
std::string parameter_checks(const Description& description, AicfDtype dtype) {
  const size_t count = description.arguments.size();
  std::string code = cat("namespace aicf::jit { static_assert(AicfJitKernel::kCount == ", count,
                         ", \"the kernel does not have ", count, " parameters\");");
  for (size_t i = 0; i < count; ++i) {
    const Argument& argument = description.arguments[i];
    const auto [type, in_words] = type_of(argument, description, dtype);
    std::string text = argument.text;
    std::ranges::replace_if(text, [](char c) { return c == '\n' || c == '\r'; }, ' ');
    code += cat(" static_assert(AicfJitKernel::takes<", type, ">(", i, "), \"parameter ", i + 1,
                " of the kernel must be ", in_words, ", to take `", text, "`\");");
  }
  return code + " }\n";
}

/// NVRTC repeats an unknown kernel's name in the words of its own machinery.
std::string without_echoes(const std::string& log) {
  const size_t echo = log.find("\n__nv_name_map");
  return log.substr(0, echo);
}

}  // namespace

Kernel::Kernel(std::shared_ptr<Toolchain> toolchain, std::shared_ptr<const Family> family,
               Configuration configuration)
    : toolchain_(std::move(toolchain)),
      family_(std::move(family)),
      configuration_(std::move(configuration)) {}

Linkage Kernel::link_to(const AicfOpDesc& op) const {
  const auto log_once = [&](AicfLogLevel level, const Names& lines) {
    if (lines.empty() || family_->has_complained.exchange(true)) return;
    for (const std::string& line : lines) toolchain_->log(level, line);
  };
  try {
    Linkage linkage = link(description(), op);
    log_once(AICF_LOG_WARNING, linkage.doubts);
    return linkage;
  } catch (const sdk::Error& error) {
    log_once(AICF_LOG_ERROR, {error.what()});
    throw;
  }
}

std::string Kernel::fingerprint() const {
  const bool compiled = description().language == Language::kCuda;
  return hash_of({description().text, configuration_.variant_name, family_->sources.hash,
                  compiled ? toolchain_->compiler.identity() : ""});
}

std::string Kernel::objection(int32_t capability) const {
  const Architecture& needed = description().architecture;
  if (needed.exact && capability != needed.capability) return "needs " + needed.name();
  if (description().language == Language::kCubin &&
      (capability < needed.capability || capability / 10 != needed.capability / 10)) {
    return "was compiled for " + needed.name();
  }
  if (capability < needed.capability) return cat("needs ", needed.name(), " or later");
  if (const auto error = precompile_errors_.find(capability); error != precompile_errors_.end()) {
    return error->second;
  }
  return description().language == Language::kCuda ? toolchain_->compiler.absence() : "";
}

const Binary& Kernel::binary(AicfDtype dtype, int32_t capability) const {
  const std::scoped_lock lock(mutex_);
  const auto [entry, is_new] = outcomes_.try_emplace({dtype, capability});
  Outcome& outcome = entry->second;
  try {
    if (is_new) outcome.binary = build(dtype, capability);
  } catch (const sdk::Error& error) {
    if (error.status() != AICF_INVALID_ARGUMENT) {
      outcomes_.erase(entry);
      throw;
    }
    outcome.error = error.what();
  } catch (...) {
    outcomes_.erase(entry);  // such as a lack of memory, which may pass
    throw;
  }
  if (!outcome.error.empty()) reject(outcome.error);
  return outcome.binary;
}

void Kernel::precompile(int32_t capability) {
  if (!objection(capability).empty()) return;
  try {
    for (const AicfDtype dtype : description().dtypes) static_cast<void>(binary(dtype, capability));
  } catch (const sdk::Error& error) {
    precompile_errors_[capability] = error.what();
    toolchain_->log(AICF_LOG_ERROR, cat(configuration_.variant_name, " ", error.what()));
  }
}

Binary Kernel::build(AicfDtype dtype, int32_t capability) const {
  const Description& described = family_->description;
  const Sources& sources = family_->sources;
  if (described.language != Language::kCuda) return {described.kernel, sources.files[0].text};

  const std::string target = Architecture{capability, described.architecture.exact}.name();
  const std::string form =
      dtype == AICF_DTYPE_NONE ? target : cat(sdk::dtype_name(dtype), " on ", target);
  const std::string label = cat(configuration_.variant_name, " for ", form);
  Names options{"-std=c++20", "-default-device", "-arch=" + target};
  options.insert(options.end(), described.compiler_options.begin(),
                 described.compiler_options.end());
  const std::string before = declarations(described, configuration_, dtype);
  const std::string checks = parameter_checks(described, dtype);
  const std::string key = hash_of({before, sources.hash, checks, described.kernel,
                                   join(options, "\n"), toolchain_->compiler.identity()});
  if (std::optional<Binary> cached = toolchain_->cache.find(key)) {
    toolchain_->log(AICF_LOG_DEBUG, cat("found ", label, " in the cache"));
    return std::move(*cached);
  }

  const std::string program =
      cat(before, "#include <", sources.files[0].name, ">\n#include <aicf_jit_parameters.cuh>\n",
          line_directive(described.path, described.kernel_line),
          "using AicfJitKernel = decltype(aicf::jit::parameters_of(", described.kernel, "));\n",
          line_directive(described.path, described.arguments_line), checks);
  const auto start = std::chrono::steady_clock::now();
  auto [compiled, log] = toolchain_->compiler.compile(program, sources, described.kernel, options);
  const auto elapsed = std::chrono::steady_clock::now() - start;
  toolchain_->log(AICF_LOG_DEBUG, cat(compiled ? "compiled " : "failed to compile ", label, " in ",
                                      elapsed / std::chrono::milliseconds(1), " ms"));
  log = without_echoes(log);
  if (compiled ? !log.empty() : log.size() > kLongMessage) {
    toolchain_->log(AICF_LOG_WARNING, cat("compiling ", label, ":\n", log));
  }
  if (!compiled) reject("does not compile for ", form, ":\n", log);

  try {
    toolchain_->cache.store(key, *compiled);
  } catch (const sdk::Error& error) {
    if (!toolchain_->warned_of_cache.exchange(true)) {
      toolchain_->log(AICF_LOG_WARNING, cat("compiled kernels are not kept: ", error.what()));
    }
  }
  return std::move(*compiled);
}

}  // namespace aicf::jit
