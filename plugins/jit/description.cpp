#include "description.hpp"

#include <toml++/toml.h>

#include <aicf/base/dtype_spelling.hpp>
#include <aicf/sdk/dtype.hpp>
#include <functional>

#include "linkage.hpp"

namespace aicf::jit {
namespace {

constexpr int64_t kVersion = 1;
constexpr size_t kMaxVariants = 256;
constexpr size_t kMaxNameLength = 64;

/// toml++ recurses once for each part of a dotted key, without a limit.
void refuse_deep_keys(const Description& description) {
  int64_t line = 1;
  int dots = 0;
  for (const char c : description.text) {
    dots = c == '\n' ? 0 : dots + (c == '.');
    line += c == '\n';
    if (dots > 256) reject(description.path, ":", line, ": the line has too many dots");
  }
}

toml::table parse_toml(const Description& description) {
  if (description.text.find('\0') != std::string::npos) {
    reject(description.path, ":1: the file is UTF-16 or binary, and TOML must be saved as UTF-8");
  }
  refuse_deep_keys(description);
  try {
    return toml::parse(description.text);
  } catch (const toml::parse_error& error) {
    reject(description.path, ":", error.source().begin.line, ": ", error.description());
  }
}

const std::string& string_of(const toml::node& node) {
  if (!node.is_string()) reject("it must be a string");
  return node.as_string()->get();
}

int64_t integer_of(const toml::node& node) {
  if (!node.is_integer()) reject("it must be an integer");
  return node.as_integer()->get();
}

class Reader {
 public:
  explicit Reader(Description& description) : d_(description), table_(parse_toml(description)) {}

  void read(std::span<const AicfOpDesc* const> built_in_ops) {
    try {
      read_op(built_in_ops);
      read_header();
      read_code();
      read_constants();
      read_operands();
      read_launch();
      read_claims();
    } catch (const sdk::Error& error) {
      reject(place(), error.what());
    }
    if (built_in_ != nullptr) link(d_, *built_in_);
  }

 private:
  using Visit = std::function<void(const toml::node&)>;

  [[nodiscard]] std::string place() const {
    return cat(d_.path, ":", line_, ": ", subject_, subject_.empty() ? "" : ": ");
  }

  void point_at(const toml::node& node, std::string_view key) {
    line_ = node.source().begin.line;
    subject_ = node.is_string() ? cat(key, " \"", string_of(node), "\"") : std::string(key);
  }

  /// Null if the key is absent. Otherwise, errors are from now on about it.
  const toml::node* find(std::string_view key) {
    const toml::node* node = table_.get(key);
    if (node != nullptr) point_at(*node, key);
    return node;
  }

  const toml::node& need(std::string_view key, std::string_view example) {
    if (const toml::node* node = find(key)) return *node;
    line_ = 1;
    subject_ = "";
    const toml::node* constants = table_.get("constants");
    const bool misplaced =
        constants != nullptr && constants->is_table() && constants->as_table()->contains(key);
    if (misplaced) reject("'", key, "' must stand above [constants]");
    reject("'", key, "' is missing; write, say, ", key, " = ", example);
  }

  void for_each_in(std::string_view key, const Visit& visit) {
    const toml::node* node = find(key);
    if (node == nullptr) return;
    if (!node->is_array()) reject("it must be a list, in [ ]");
    for (const toml::node& item : *node->as_array()) {
      point_at(item, key);
      visit(item);
    }
    point_at(*node, key);
  }

  Names strings(std::string_view key) {
    Names list;
    for_each_in(key, [&](const toml::node& item) { list.push_back(string_of(item)); });
    return list;
  }

  /// First, to know which op any later mistake costs.
  void read_op(std::span<const AicfOpDesc* const> built_in_ops) {
    const toml::node* node = find("op");
    if (node == nullptr) return;
    const std::string& name = string_of(*node);
    const bool is_bare =
        name.find('.') == std::string::npos || name.starts_with('.') || name.ends_with('.');
    if (is_bare && !built_in_ops.empty()) {  // a host of ABI 1.0 lists none
      Names names;
      for (const AicfOpDesc* op : built_in_ops) names.emplace_back(op->name);
      built_in_ = built_in_ops[choose(name, names, "op")];
      reserved_ = integers_of(*built_in_);
      d_.is_built_in = true;
    }
    d_.info.op = name;
  }

  void read_header() {
    if (const toml::node* version = find("version"); version && integer_of(*version) != kVersion) {
      reject("this aicf reads version ", kVersion, ", not ", integer_of(*version));
    }
    const auto words = split(
        "version op op_version signature source kernel architecture options dtypes inputs outputs "
        "understands requires arguments grid block shared_memory workspace flags precision "
        "priority samples constants",
        ' ');
    const Names keys(words.begin(), words.end());
    subject_ = "";
    for (const auto& [key, node] : table_) {
      line_ = key.source().begin.line;
      choose(key.str(), keys, "key");
    }
    need("version", "1");
    need("op", "\"add\"");
    if (const toml::node* node = find("op_version")) {
      const int64_t version = integer_of(*node);
      if (version < 1 || version > UINT32_MAX) reject("it must be positive, and fit 32 bits");
      d_.info.op_version = static_cast<uint32_t>(version);
    }
    if (const toml::node* node = find("signature")) {
      if (d_.is_built_in) reject("a built-in op has its own");
      base::Signature::parse(d_.signature = base::with_own_dtype_names(string_of(*node)));
    }
  }

  void read_code() {
    d_.source = d_.info.name + ".cu";
    d_.kernel = d_.info.name;
    if (const toml::node* source = find("source")) {
      d_.source = string_of(*source);
      d_.source_line = line_;
      if (d_.source.ends_with(".cubin")) {
        d_.language = Language::kCubin;
      } else if (d_.source.ends_with(".ptx")) {
        d_.language = Language::kPtx;
      } else if (d_.source.ends_with(".py")) {
        reject("export it with export_triton.py, and load the folder that it writes");
      } else if (!d_.source.ends_with(".cu")) {
        reject("it must be a .cu, .ptx or .cubin file");
      }
    }
    if (const toml::node* kernel = find("kernel")) {
      d_.kernel = string_of(*kernel);
      d_.kernel_line = line_;
      if (d_.kernel.empty()) reject("it must be the kernel's name");
    }
    if (find("architecture") != nullptr || is_ready()) {
      d_.architecture = Architecture::parse(string_of(need("architecture", "\"sm_90\"")));
    }
    for_each_in("options", [&](const toml::node& item) {
      if (is_ready()) reject("only a .cu source is compiled");
      d_.compiler_options.push_back(checked_option(string_of(item)));
    });
  }

  /// What these would bring in could change without the fingerprint changing.
  static std::string checked_option(const std::string& option) {
    for (const char* start : {"-I", "--include-path", "-include", "--pre-include"}) {
      if (option.starts_with(start)) reject("use #include, and the plugin's include_paths");
    }
    for (const char* start : {"-arch", "--gpu-architecture"}) {
      if (option.starts_with(start)) reject("use the key 'architecture'");
    }
    return option;
  }

  [[nodiscard]] bool is_ready() const { return d_.language != Language::kCuda; }

  /// A description's own names hide those of a plugin's op, but may not hide a built-in one's.
  [[nodiscard]] bool is_reserved(const std::string& name) const {
    return std::ranges::count(reserved_, name) != 0;
  }

  void note_names(const Expression& expression, Use::Kind kind = Use::Kind::kProblem) {
    Expression::for_each_name(
        expression, [&](const Expression& name) { d_.uses.push_back({name.text, kind, place()}); });
  }

  void declare(const std::string& name) {
    const bool is_operand = std::ranges::count(d_.operands, name, &Operand::name) != 0;
    if (is_operand || name == "T" || name == "workspace" || name == "attributes" ||
        is_reserved(name) || !d_.integers.insert(name).second) {
      reject("the name '", name, "' has another meaning already");
    }
  }

  void read_constants() {
    declare("sm_count");
    d_.configurations = {{d_.info.name, {}}};
    const toml::node* constants = find("constants");
    if (constants == nullptr) return;
    if (!constants->is_table()) reject("it must be a table: [constants]");
    for (const auto& [key, node] : *constants->as_table()) {
      point_at(node, cat("constants.", key.str()));
      d_.constants.push_back(read_constant(std::string(key.str()), node));
      multiply_configurations(d_.constants.back());
    }
  }

  Constant read_constant(const std::string& name, const toml::node& node) {
    Scanner scanner(name);
    declare(scanner.word("a C++ name"));
    scanner.expect_end();
    Constant constant{.name = name, .values = {}, .is_list = node.is_array()};
    const auto add = [&](const toml::node& item) {
      if (constant.values.empty()) constant.is_bool = item.is_boolean();
      if (constant.is_bool ? !item.is_boolean() : !item.is_integer()) {
        reject("a constant is an integer, a boolean, or a list of either",
               item.is_string() ? "; other keys must stand above [constants]" : "");
      }
      const int64_t value = constant.is_bool ? item.as_boolean()->get() : integer_of(item);
      if (value != static_cast<int32_t>(value)) reject(value, " does not fit an int");
      if (std::ranges::count(constant.values, value) != 0) reject(value, " is listed twice");
      constant.values.push_back(value);
    };
    if (!constant.is_list) {
      add(node);
      return constant;
    }
    for (const toml::node& item : *node.as_array()) add(item);
    if (constant.values.empty()) reject("the list is empty");
    if (is_ready() && constant.values.size() > 1) reject("compiled code has one value of each");
    return constant;
  }

  void multiply_configurations(const Constant& constant) {
    if (d_.configurations.size() * constant.values.size() > kMaxVariants) {
      reject("the lists make more than ", kMaxVariants, " variants");
    }
    std::vector<Configuration> product;
    for (const Configuration& configuration : d_.configurations) {
      for (const int64_t value : constant.values) {
        auto& [name, values] = product.emplace_back(configuration);
        values.push_back(value);
        if (constant.is_list) name += cat(".", constant.name, "-", value);
        if (name.size() > kMaxNameLength) {
          reject("the variant's name ", name, " has more than ", kMaxNameLength, " characters");
        }
      }
    }
    d_.configurations = std::move(product);
  }

  void read_operands() {
    need("inputs", "[\"x: T[n]\"]");
    d_.inputs_place = place();
    read_operand_list("inputs", false);
    need("outputs", "[\"out: T[n]\"]");
    d_.outputs_place = place();
    read_operand_list("outputs", true);
    if (d_.info.op == "cast") d_.info.understands += "integers ";  // it names each dtype itself

    if (std::ranges::count(d_.operands, AICF_DTYPE_NONE, &Operand::dtype) == 0) {
      if (find("dtypes") != nullptr) reject("no operand has the dtype T");
      d_.dtypes = {AICF_DTYPE_NONE};
      return;
    }
    need("dtypes", "[\"f16\", \"f32\"]");
    for_each_in("dtypes", [&](const toml::node& item) {
      d_.dtypes.push_back(base::parse_dtype(string_of(item)));
      if (sdk::dtype_size(d_.dtypes.back()) == 0)
        reject("T has whole bytes; give the operand this dtype");
    });
    if (d_.dtypes.empty()) reject("the list is empty");
    if (is_ready() && d_.dtypes.size() > 1) reject("compiled code has one dtype for T");
  }

  void read_operand_list(std::string_view key, bool outputs) {
    for_each_in(key, [&](const toml::node& item) {
      Operand operand = Operand::parse(string_of(item));
      operand.output = outputs;
      operand.place = place();
      if (outputs && operand.optional) reject("the op does not make it optional");
      if (!outputs) d_.info.understands += operand.name + " ";
      if (operand.format != AICF_FORMAT_STRIDED) {
        d_.info.understands += cat("format=", operand.format, " ");
      }

      declare(operand.name);
      d_.integers.erase(operand.name);  // it is no integer
      d_.operands.push_back(operand);
      for (size_t i = 0; i < operand.lengths.size(); ++i) {
        declare(stride_name(operand.name, i));
        declare_length(operand.lengths[i]);
      }
    });
  }

  /// A length that is named as a constant, or as a built-in op's attribute, is fixed to it.
  void declare_length(const Expression& length) {
    note_names(length);
    const std::string& name = length.text;
    if (!is_plain_name(length) || is_reserved(name) || !lengths_.insert(name).second) return;
    if (std::ranges::count(d_.constants, name, &Constant::name) == 0) declare(name);
  }

  Expression expression_of(const toml::node& node) {
    if (node.is_integer()) return {.text = cat(integer_of(node)), .number = integer_of(node)};
    if (!node.is_string()) reject("it must be an integer, or an expression in quotes");
    Expression expression = Expression::parse(string_of(node));
    note_names(expression);
    return expression;
  }

  std::vector<Expression> dimensions(std::string_view key, std::string_view example) {
    const toml::node& node = need(key, example);
    if (!node.is_array()) return {expression_of(node)};
    std::vector<Expression> list;
    for_each_in(key, [&](const toml::node& item) { list.push_back(expression_of(item)); });
    if (list.empty() || list.size() > 3) reject("it has one, two or three dimensions");
    return list;
  }

  void note_names(const Argument& argument) {
    using enum Argument::Kind;
    for (const Expression& expression : argument.expressions) {
      const bool is_float = argument.kind == kF32 || argument.kind == kF64;
      note_names(expression, argument.kind >= kSpan                  ? Use::Kind::kProblem
                             : is_float && is_plain_name(expression) ? Use::Kind::kFloatArgument
                                                                     : Use::Kind::kArgument);
    }
  }

  void read_launch() {
    for_each_in("requires",
                [&](const toml::node& item) { d_.requirements.push_back(expression_of(item)); });
    d_.grid = dimensions("grid", "\"ceil_div(n, 256)\"");
    d_.block = dimensions("block", "256");
    if (const toml::node* node = find("shared_memory")) d_.shared_memory = expression_of(*node);
    if (const toml::node* node = find("workspace")) d_.workspace = expression_of(*node);

    need("arguments", "[\"x\", \"out\", \"n\"]");
    d_.arguments_line = line_;
    for_each_in("arguments", [&](const toml::node& item) {
      const std::string text = item.is_integer() ? cat(integer_of(item)) : string_of(item);
      d_.arguments.push_back(Argument::parse(text, d_.operands));
      note_names(d_.arguments.back());
      if (d_.arguments.back().kind == Argument::Kind::kWorkspace && !table_.contains("workspace")) {
        reject("the key 'workspace' must give its size");
      }
    });
    if (d_.arguments.size() > kMaxArguments) reject("there are more than ", kMaxArguments);
  }

  void read_claims() {
    for_each_in("understands", [&](const toml::node& item) {
      d_.claims.push_back({string_of(item), place()});
      d_.info.understands += string_of(item) + " ";
    });
    for_each_in("flags", [&](const toml::node& item) {
      constexpr uint32_t kFlags[] = {AICF_VARIANT_DETERMINISTIC,
                                     AICF_VARIANT_DETERMINISTIC | AICF_VARIANT_BATCH_INVARIANT,
                                     AICF_VARIANT_IN_PLACE};
      d_.info.flags |=
          kFlags[choose(string_of(item), {"deterministic", "batch_invariant", "in_place"}, "flag")];
    });
    if (const toml::node* node = find("precision")) {
      d_.info.precision = static_cast<AicfPrecision>(
          choose(string_of(*node), {"full", "tf32", "f16", "bf16"}, "precision"));
    }
    if (const toml::node* node = find("priority")) {
      constexpr AicfPriority kBands[] = {AICF_PRIORITY_FALLBACK, AICF_PRIORITY_GENERIC,
                                         AICF_PRIORITY_TUNED, AICF_PRIORITY_SPECIALISED};
      d_.priority = kBands[choose(string_of(*node), {"fallback", "generic", "tuned", "specialised"},
                                  "priority")];
    }
    d_.info.samples = strings("samples");
  }

  Description& d_;
  toml::table table_;
  const AicfOpDesc* built_in_ = nullptr;
  Names reserved_;
  std::set<std::string> lengths_;
  int64_t line_ = 1;
  std::string subject_;
};

}  // namespace

Architecture Architecture::parse(std::string_view text) {
  Scanner scanner(text);
  const int64_t capability = scanner.accept("sm_") && scanner.at_number() ? scanner.number() : 0;
  const bool exact = scanner.accept("a");
  if (capability < 10 || capability > 9999 || !scanner.at_end()) {
    reject("an architecture is written as sm_80 or sm_90a");
  }
  return {static_cast<int32_t>(capability), exact};
}

void Description::parse(std::span<const AicfOpDesc* const> built_in_ops) {
  Reader(*this).read(built_in_ops);
}

bool names_a_kernel(std::string_view text) {
  return std::ranges::any_of(split(text, '\n'), [](std::string_view line) {
    Scanner scanner(line);
    return (scanner.accept("source") || scanner.accept("arguments")) && scanner.accept("=");
  });
}

}  // namespace aicf::jit
