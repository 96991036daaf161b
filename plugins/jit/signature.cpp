#include "signature.hpp"

#include <aicf/sdk/dtype.hpp>

namespace aicf::jit {
namespace {

using Kind = Argument::Kind;

void read_needs(Scanner& scanner, Operand& operand) {
  bool has_layout = false;
  while (!scanner.at_end()) {
    const Names words{"contiguous", "row_major", "column_major", "strided", "align", "optional"};
    const std::string word = scanner.word("a layout, `align=` or `optional`");
    const size_t choice = choose(word, words, "word");
    if (word == "optional") {
      operand.optional = true;
    } else if (word == "align") {
      scanner.expect("=");
      operand.alignment = scanner.number();
      if (!std::has_single_bit<uint64_t>(operand.alignment) ||
          operand.alignment > AICF_MAX_ALIGNMENT) {
        reject("an alignment is a power of two, up to ", AICF_MAX_ALIGNMENT);
      }
    } else {
      if (has_layout) reject("an operand has one layout");
      has_layout = true;
      operand.layout = static_cast<Ordering>(choice);
    }
  }
  if (operand.layout == Ordering::kColumnMajor && operand.lengths.size() < 2) {
    reject("column_major needs two lengths or more");
  }
}

void check_operand_suits(Kind kind, const Operand& operand) {
  const size_t rank = operand.lengths.size();
  if (kind == Kind::kSpan) {
    if (rank == 1 || operand.layout == Ordering::kContiguous) return;
    reject("a span needs a contiguous operand, or one with a single length");
  }
  if (rank > 3) reject("a matrix has at most three lengths: batch, rows and columns");
  if (kind == Kind::kMatrix) return;
  if (operand.optional) reject("TMA cannot move an optional operand");
  if (operand.layout == Ordering::kStrided) {
    reject("TMA needs an operand that is contiguous, row_major or column_major");
  }
  if (kind == Kind::kTmaStore && operand.layout == Ordering::kColumnMajor) {
    reject("TMA cannot store to a column_major operand");
  }
}

const Attribute* real_attribute(const BuiltInOp* op, std::string_view name) {
  if (op == nullptr) return nullptr;
  const auto found = std::ranges::find(op->attributes, name, &Attribute::name);
  return found == op->attributes.end() || found->is_integer() ? nullptr : &*found;
}

}  // namespace

AicfDtype parse_dtype(std::string_view name) {
  Names names;
  for (AicfDtype dtype = AICF_F64; sdk::dtype_size(dtype) != 0; ++dtype) {
    names.emplace_back(sdk::dtype_name(dtype));
  }
  return AICF_F64 + static_cast<AicfDtype>(choose(name, names, "dtype"));
}

Operand Operand::parse(std::string_view text) {
  Scanner scanner(text);
  Operand operand;
  operand.name = scanner.word("a name, as in \"x: T[n]\",");
  scanner.expect(":");
  if (const std::string dtype = scanner.word("T or a dtype"); dtype != "T") {
    operand.dtype = parse_dtype(dtype);
  }
  scanner.expect("[");
  do {
    operand.lengths.push_back(scanner.at_number() ? cat(scanner.number())
                                                  : scanner.word("a length's name or a number"));
  } while (scanner.accept(","));
  scanner.expect("]");
  read_needs(scanner, operand);
  return operand;
}

Argument Argument::parse(const std::string& text, const std::vector<Operand>& operands,
                         const BuiltInOp* op, const Values& values) {
  Names operand_names;
  for (const Operand& operand : operands) operand_names.push_back(operand.name);
  const auto operand_named = [&](const std::string& name) {
    return static_cast<int>(choose(name, operand_names, "operand"));
  };

  Scanner scanner(text);
  const std::string first = scanner.at_word() ? scanner.word("") : "";
  if (!first.empty() && scanner.at_end() && !values.contains(first)) {
    if (first == "workspace") return {text, Kind::kWorkspace};
    if (first == "attributes") return {text, Kind::kAttributes};
    if (real_attribute(op, first) != nullptr) reject("write f32(", first, ") or f64(", first, ")");
    Names names = operand_names;
    for (const auto& [name, value] : values) {
      if (!name.ends_with(')')) names.push_back(name);
    }
    choose(first, names, "name");
    return {text, Kind::kPointer, operand_named(first)};
  }

  const Names functions{"i32",      "i64",       "f32",      "f64", "span", "matrix",
                        "tma_load", "tma_store", "ceil_div", "min", "max",  "stride"};
  const size_t function = scanner.accept("(") && !first.empty()
                              ? choose(first, functions, "function")
                              : functions.size();
  if (function > static_cast<size_t>(Kind::kTmaStore)) {
    evaluate(text, values);
    return {.text = text, .expressions = {text}};
  }

  Argument argument{text, static_cast<Kind>(function)};
  if (argument.kind >= Kind::kSpan) {
    argument.operand = operand_named(scanner.word("an operand"));
    check_operand_suits(argument.kind, operands[argument.operand]);
    const int lengths = argument.kind == Kind::kTmaLoad ? 2 : argument.kind == Kind::kTmaStore;
    for (int i = 0; i < lengths; ++i) {
      scanner.expect(",");
      argument.expressions.push_back(read_expression(scanner, values));
    }
  } else {
    if (Scanner ahead = scanner; argument.kind >= Kind::kF32 && ahead.at_word()) {
      argument.attribute = real_attribute(op, ahead.word(""));
      if (argument.attribute != nullptr) scanner = ahead;
    }
    if (argument.attribute == nullptr) argument.expressions = {read_expression(scanner, values)};
  }
  scanner.expect(")");
  scanner.expect_end();
  return argument;
}

}  // namespace aicf::jit
