#include "cli/outline_code.hpp"

#include <fmt/core.h>

#include <aicf/base/dtype.hpp>
#include <aicf/base/portable.hpp>
#include <cctype>
#include <set>

#include "formats/toml_reader.hpp"

namespace aicf::cli {
namespace {

using base::cat;
using base::join;
using Pieces = std::vector<std::string>;

struct ElementType {
  const char* c;
  const char* cpp = c;
  const char* cuda = c;
};

/// Where C lacks the dtype, its type holds the bits. A byte holds two values of four bits.
ElementType element_type(AicfDtype dtype) {
  constexpr std::array<ElementType, 14> kTypes{{{"double"},
                                                {"float"},
                                                {"uint16_t", "sdk::Float16", "__half"},
                                                {"uint16_t", "sdk::BFloat16", "__nv_bfloat16"},
                                                {"uint8_t", "sdk::Float8E4M3"},
                                                {"uint8_t", "sdk::Float8E5M2"},
                                                {"int64_t"},
                                                {"int32_t"},
                                                {"int16_t"},
                                                {"int8_t"},
                                                {"uint64_t"},
                                                {"uint32_t"},
                                                {"uint16_t"},
                                                {"uint8_t"}}};
  return kTypes.at(std::min<AicfDtype>(dtype, AICF_U8) - AICF_F64);
}

std::string dtype_constant(AicfDtype dtype) {
  std::string name = cat("AICF_", base::dtype_name(dtype));
  for (char& c : name) c = static_cast<char>(std::toupper(c));
  return name;
}

bool mentions(std::string_view code, std::string_view word) {
  const auto is_inside = [&](size_t at) {
    return at < code.size() && base::is_word_character(code[at]);
  };
  for (size_t at = code.find(word); at != std::string_view::npos; at = code.find(word, at + 1)) {
    if (!is_inside(at - 1) && !is_inside(at + word.size())) return true;
  }
  return false;
}

/// An op's name for something, changed if the language or the templates use that word.
std::string variable(const std::string& name) {
  constexpr std::string_view kTaken =
      "T THREADS Attributes Kernel aicf sdk std attributes call user_data data struct_size "
      "unsupported length_of element_count ceil_div blockIdx threadIdx blockDim gridDim "
      "alignas alignof and asm auto bool break case catch char class concept const continue "
      "default delete do double else enum explicit export extern false float for friend goto if "
      "inline int long mutable namespace new not operator or private protected public register "
      "requires restrict return short signed sizeof static struct switch template this throw true "
      "try typedef typename union unsigned using virtual void volatile while xor";
  return mentions(kTaken, name) ? name + "_" : name;
}

/// Between commas. A long list starts on a line of its own, and is wrapped.
std::string wrapped(const Pieces& items, size_t indent) {
  constexpr size_t kLongestInline = 56;
  constexpr size_t kWidth = 96;
  if (std::string line = join(items, ", "); line.size() <= kLongestInline) return line;
  std::string text;
  size_t column = kWidth;
  for (const std::string& item : items) {
    const bool breaks = column + item.size() + 2 > kWidth;
    text += cat(text.empty() ? "" : ",", breaks ? "\n" + std::string(indent, ' ') : " ", item);
    column = (breaks ? indent : column + 2) + item.size();
  }
  return text;
}

std::string string_list(Pieces items, size_t indent = 2) {
  for (std::string& item : items) item = formats::toml_string(item);
  return wrapped(items, indent);
}

const char* field_type(const AicfAttrDesc& field) {
  constexpr std::array kTypes{"int64_t", "double",    "int32_t",
                              "int32_t", "AicfDtype", "AicfIntList"};
  return kTypes.at(field.type);
}

/// The fields of the op's attribute struct after its size, with padding where it has gaps.
std::string struct_fields(const core::Op& op) {
  std::vector fields(op.attributes().begin(), op.attributes().end());
  std::ranges::sort(fields, {}, &core::Op::Attribute::offset);
  Pieces lines;
  uint32_t end = sizeof(uint32_t);
  for (const core::Op::Attribute& field : fields) {
    const AicfAttrDesc& described = *field.descriptor;
    if (field.offset != base::round_up(end, std::min(field.size, 8U))) {
      lines.push_back(fmt::format("  char gap_{}[{}];", end, field.offset - end));
    }
    const std::span choices(described.enum_names,
                            described.type == AICF_ATTR_ENUM ? described.num_enum_names : 0);
    lines.push_back(fmt::format("  {} {};  // {}{}{} by default", field_type(described),
                                variable(described.name), join(choices, ", "),
                                choices.empty() ? "" : " from 0 on; ",
                                formats::attribute_value(described, op.default_attr().data())));
    end = field.offset + field.size;
  }
  return join(lines, "\n");
}

class CodeWriter {
 public:
  CodeWriter(const Outline& outline, Templates& templates)
      : outline_(&outline),
        templates_(&templates),
        is_c_(templates.holds("c")),
        is_jit_(templates.holds("jit")),
        on_gpu_(is_jit_ || templates.holds("cuda")),
        has_formula_(templates.holds("formula")) {}

  void write(const core::Op& op) {
    for (const Outline::Operand& operand : outline_->operands) add_operand(operand);
    add_lengths();
    for (const Outline::Operand& operand : outline_->operands) add_strides(operand);
    for (const AicfAttrDesc* field : outline_->attributes) add_attribute(*field);
    add_conditions();
    set("attribute_fields", struct_fields(op));
    write_dtypes();
    write_elements();
    write_claims();

    const size_t indent = is_c_ ? 2 : 4;
    for (const char* key : {"operands", "checks", "unpack"}) {
      const std::string margin(indent, ' ');
      set(key, lines_[key].empty() ? "" : cat(margin, join(lines_[key], cat("\n", margin))));
    }
    for (const char* helper : {"length_of", "element_count", "Attributes"}) {
      const bool is_used = mentions(templates_->values["checks"], helper) ||
                           mentions(templates_->values["unpack"], helper);
      if (is_used) templates_->conditions.push_back(cat("uses_", helper));
    }
    if (on_gpu_ && !is_jit_)
      lines_["arguments"].insert(lines_["arguments"].begin(),
                                 {"call", templates_->values["kernel"] + "<T>", "launch_shape"});
    set("parameters", wrapped(lines_["parameters"], 4));
    set("arguments",
        is_jit_ ? string_list(lines_["arguments"]) : wrapped(lines_["arguments"], indent + 4));
    set("unused", std::string(base::trim(wrapped(lines_["unused"], 2))));
    for (const char* key : {"inputs", "outputs", "requires"}) set(key, string_list(lines_[key]));
  }

 private:
  void set(const char* key, std::string value) { templates_->values[key] = std::move(value); }

  [[nodiscard]] std::string type_of(AicfDtype dtype) const {
    if (dtype == AICF_DTYPE_NONE) return on_gpu_ ? "T" : type_of(outline_->dtypes[0]);
    const ElementType type = element_type(dtype);
    return on_gpu_ ? type.cuda : is_c_ ? type.c : type.cpp;
  }

  // In C++, a tensor that is always there is a reference.

  [[nodiscard]] std::string pointer_to(const Outline::Operand& operand) const {
    return (is_c_ || operand.is_optional() ? "" : "&") + variable(operand.name());
  }
  [[nodiscard]] std::string member(const Outline::Operand& operand, std::string_view field) const {
    return cat(variable(operand.name()), is_c_ || operand.is_optional() ? "->" : ".", field);
  }

  void decline_if(const std::string& condition, const std::string& reason) {
    const std::string test = cat("if (", condition, ")");
    const std::string answer =
        cat("return ", is_c_ ? "unsupported(call, \"" : "sdk::unsupported(\"", reason, "\");");
    const Pieces lines = test.size() + answer.size() < 96 ? Pieces{test + " " + answer}
                                                          : Pieces{test + " {", "  " + answer, "}"};
    lines_["checks"].insert(lines_["checks"].end(), lines.begin(), lines.end());
  }

  /// `argument` is C or C++, and `described` is the same in a description for the jit plugin.
  void pass(const std::string& type, const std::string& name, const std::string& argument,
            const std::string& described) {
    lines_["parameters"].push_back(cat(type, " ", variable(name)));
    lines_["arguments"].push_back(is_jit_ ? described : argument);
    lines_["unused"].push_back("(void)" + variable(name));
  }

  void add_operand(const Outline::Operand& operand) {
    const std::string name = variable(operand.name());
    const char* accessor = operand.is_output() ? "output" : "input";
    lines_["operands"].push_back(
        is_c_
            ? fmt::format("const AicfTensorDesc* {} = call->{}s[{}];", name, accessor, operand.slot)
        : operand.is_optional()
            ? fmt::format("const aicf::TensorDesc* {} = call.optional_input({});", name,
                          operand.slot)
            : fmt::format("const aicf::TensorDesc& {} = call.{}({});", name, accessor,
                          operand.slot));

    const std::string if_present = operand.is_optional() ? name + " && " : "";
    const AicfDtype dtype = operand.dtype_with(outline_->dtypes[0]);
    const bool varies = on_gpu_ && operand.dtype == AICF_DTYPE_NONE;
    if (!operand.dtype_is_implied) {
      decline_if(
          cat(if_present, member(operand, "dtype != "), varies ? "kDtype" : dtype_constant(dtype)),
          varies ? "is for another dtype"
                 : cat("needs ", operand.name(), " in ", base::dtype_name(dtype)));
    }
    if (operand.is_strided) {
      decline_if(cat(if_present, member(operand, "ndim != "), operand.lengths.size()),
                 cat("needs ", operand.name(), " to have ", operand.lengths.size(), " dimensions"));
    } else {
      decline_if(cat(if_present, "!", member(operand, "contiguous")),
                 cat("needs ", operand.name(), " to be contiguous"));
    }

    const std::string type = cat(operand.is_written() ? "" : "const ", type_of(operand.dtype), "*");
    const std::string data = operand.is_optional()
                                 ? cat(name, " ? ", name, "->data : ", is_c_ ? "NULL" : "nullptr")
                                 : member(operand, "data");
    const bool is_on_host = (operand.descriptor->flags & AICF_OPERAND_HOST) != 0;
    pass(cat(type, !on_gpu_ || operand.is_written() ? ""
                   : is_on_host                     ? " /* in host memory */"
                                                    : " __restrict__"),
         operand.name(), is_c_ ? data : cat("static_cast<", type, ">(", data, ")"), operand.name());
    lines_[operand.is_output() ? "outputs" : "inputs"].push_back(
        cat(operand.name(), ": ", varies ? "T" : base::dtype_name(dtype), "[",
            join(operand.lengths, ", "), "]", operand.is_strided ? " strided" : "",
            operand.is_optional() ? " optional" : ""));
  }

  [[nodiscard]] std::string length_code(const Outline::Operand& operand, size_t dim) const {
    const size_t rank = operand.lengths.size();
    if (!operand.is_optional() && operand.rank_is_exact)
      return member(operand, cat("shape[", dim, "]"));
    if (!operand.is_optional() && rank == 1) {
      return cat(is_c_ ? "" : "sdk::", "element_count(", variable(operand.name()), ")");
    }
    return cat("length_of(", pointer_to(operand), ", ", dim, ", ", rank, ")");
  }

  /// The op has seen to it that lengths of one name agree, but for the broadcasts that a formula
  /// does not take.
  void add_lengths() {
    const std::string& body = templates_->values["body"];
    std::map<std::string, std::string> codes;
    for (const bool optional : {false, true}) {
      for (const Outline::Operand& operand : outline_->operands) {
        for (size_t dim = 0; operand.is_optional() == optional && dim < operand.lengths.size();
             ++dim) {
          const std::string& name = operand.lengths[dim];
          if (!base::is_identifier(name)) continue;
          const std::string code = length_code(operand, dim);
          const auto [first, is_new] = codes.emplace(name, code);
          if (!is_new && has_formula_ && !optional && operand.lengths.size() == 1) {
            decline_if(cat(code, " != ", first->second), "does not broadcast");
          }
          const bool is_passed = is_new && (!has_formula_ || mentions(body, name));
          if (is_passed) pass("int64_t", name, variable(name), name);
          if (is_passed || (is_new && on_gpu_ && mentions(templates_->values["grid"], name))) {
            lines_["unpack"].push_back(cat("const int64_t ", variable(name), " = ", code, ";"));
          }
        }
      }
    }
  }

  void add_strides(const Outline::Operand& operand) {
    for (size_t dim = 0; operand.is_strided && dim < operand.lengths.size(); ++dim) {
      pass("int64_t", cat(operand.name(), "_", operand.lengths[dim], "_stride"),
           member(operand, cat("stride[", dim, "]")),
           cat("stride(", operand.name(), ", ", dim, ")"));
    }
  }

  [[nodiscard]] std::string attribute_code(const std::string& name) const {
    return (is_c_ ? "((const Attributes*)call->attr)->" : "call.attr<Attributes>().") +
           variable(name);
  }

  void add_attribute(const AicfAttrDesc& field) {
    const std::string name = field.name;
    const bool is_list = field.type == AICF_ATTR_INT_LIST;
    if (is_jit_ && is_list) return;
    const std::span choices(field.enum_names,
                            field.type == AICF_ATTR_ENUM ? field.num_enum_names : 0);
    lines_["understands"].push_back(cat(name, choices.empty() ? "" : "=", join(choices, "|")));
    if (has_formula_ && !mentions(templates_->values["body"], name)) return;
    const bool is_float = field.type == AICF_ATTR_FLOAT;
    lines_["unpack"].push_back(
        cat("const ", field_type(field), " ", variable(name), " = ", attribute_code(name), ";"));
    const bool is_wide = field.type == AICF_ATTR_INT;
    pass(is_float && on_gpu_              ? "float"
         : is_float || is_wide || is_list ? field_type(field)
                                          : "int",
         name, variable(name),
         cat(is_float  ? "f32("
             : is_wide ? "i64("
                       : "i32(",
             name, ")"));
  }

  void add_conditions() {
    for (const base::Expression& condition : outline_->conditions) {
      lines_["requires"].push_back(condition.text);
      for (const AicfAttrDesc* field : outline_->attributes) {
        const std::string line = cat("const ", field_type(*field), " ", field->name, " = ",
                                     attribute_code(field->name), ";");
        if (mentions(condition.text, field->name) &&
            std::ranges::count(lines_["checks"], line) == 0) {
          lines_["checks"].push_back(line);
        }
      }
      decline_if(cat("!(", condition.text, ")"), "needs " + condition.text);
      templates_->conditions.emplace_back("has_conditions");
    }
  }

  void write_dtypes() {
    Pieces names;
    Pieces variants;
    for (const AicfDtype dtype : outline_->dtypes) {
      names.emplace_back(base::dtype_name(dtype));
      variants.push_back(
          cat("  add_variant<", type_of(dtype), ", ", dtype_constant(dtype), ">(plugin);"));
    }
    set("dtype", names[0]);
    set("dtypes", string_list(names));
    set("variants", join(variants, "\n"));
    std::set<std::string> stores;
    for (const Outline::Operand& operand : outline_->operands) {
      if (operand.dtype == AICF_DTYPE_NONE) templates_->conditions.emplace_back("has_t");
      if (!operand.is_written()) continue;
      const AicfDtype dtype = operand.dtype_with(outline_->dtypes[0]);
      stores.insert(fmt::format("  if (result->dtype == {0}) (({1}*)result->data)[i] = ({1})value;",
                                dtype_constant(dtype), type_of(dtype)));
    }
    set("stores", join(stores, "\n"));
  }

  /// For a formula of one element of each input.
  void write_elements() {
    Pieces parameters;
    Pieces loads;
    for (const Outline::Operand& operand : outline_->operands) {
      if (operand.is_output()) continue;
      parameters.push_back("float " + variable(operand.name()));
      loads.push_back(
          cat(on_gpu_ ? "float(" : "", variable(operand.name()), "[at]", on_gpu_ ? ")" : ""));
    }
    set("element_parameters", join(parameters, ", "));
    set("elements", join(loads, ", "));
  }

  void write_claims() {
    Pieces words;
    for (const Outline::Operand& operand : outline_->operands) {
      if (operand.is_optional() && !is_jit_) words.push_back(operand.name());
    }
    words.insert(words.end(), lines_["understands"].begin(), lines_["understands"].end());
    set("understands", is_jit_ ? string_list(words) : join(words, " "));
    Pieces samples;
    for (const formats::ProblemSpec& sample : outline_->samples) {
      samples.push_back(formats::to_sample(sample));
    }
    set("samples", string_list(samples, is_jit_ ? 2 : is_c_ ? 4 : 10));
    if (!samples.empty()) templates_->conditions.emplace_back("has_samples");
    if (!words.empty()) templates_->conditions.emplace_back("has_claims");
  }

  const Outline* outline_;
  Templates* templates_;
  bool is_c_;
  bool is_jit_;
  bool on_gpu_;
  bool has_formula_;
  std::map<std::string, Pieces> lines_;
};

}  // namespace

void write_outline(const Outline& outline, const core::Op& op, Templates& templates) {
  CodeWriter(outline, templates).write(op);
}

bool results_have_c_types(const Outline& outline) {
  return std::ranges::none_of(outline.operands, [&](const Outline::Operand& operand) {
    const AicfDtype dtype = operand.dtype_with(outline.dtypes[0]);
    return operand.is_written() &&
           (base::is_half(dtype) || base::is_fp8(dtype) || base::dtype_size(dtype) == 0);
  });
}

}  // namespace aicf::cli
