#include "signature.hpp"

#include <aicf/base/dtype_spelling.hpp>
#include <aicf/sdk/dtype.hpp>

namespace aicf::jit {
namespace {

using Kind = Argument::Kind;

void read_needs(Scanner& scanner, Operand& operand) {
  bool has_layout = false;
  while (!scanner.at_end()) {
    const Names words{"contiguous", "row_major", "column_major", "strided",
                      "align",      "optional",  "format",       "exact_rank"};
    const std::string word = scanner.word("a layout, 'align=' or 'optional'");
    const size_t choice = choose(word, words, "word");
    if (word == "optional") {
      operand.optional = true;
    } else if (word == "exact_rank") {
      operand.has_exact_rank = true;
    } else if (word == "format") {
      scanner.expect("=");
      operand.format = scanner.read<uint32_t>("a format's id");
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
  if (operand.format != AICF_FORMAT_STRIDED) {
    if (has_layout) reject("a pre-packed operand has no layout");
    operand.layout = Ordering::kStrided;
  }
  if (operand.layout == Ordering::kColumnMajor && operand.lengths.size() < 2) {
    reject("column_major needs two lengths or more");
  }
}

void check_operand_suits(Kind kind, const Operand& operand) {
  const size_t rank = operand.lengths.size();
  if (sdk::dtype_bits(operand.dtype) == 4 || operand.format != AICF_FORMAT_STRIDED) {
    reject("packed data is passed as a pointer");
  }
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

}  // namespace

Operand Operand::parse(std::string_view text) {
  Scanner scanner(text);
  Operand operand;
  operand.name = scanner.word("a name, as in \"x: T[n]\",");
  scanner.expect(":");
  std::string dtype = scanner.word("T or a dtype");
  if (scanner.accept(".")) dtype += "." + scanner.word("a dtype");
  if (dtype != "T") operand.dtype = base::parse_dtype(dtype);
  scanner.expect("[");
  do {
    operand.lengths.push_back(Expression::parse(scanner));
  } while (scanner.accept(","));
  scanner.expect("]");
  read_needs(scanner, operand);
  return operand;
}

Argument Argument::parse(const std::string& text, const std::vector<Operand>& operands) {
  Names operand_names;
  for (const Operand& operand : operands) operand_names.push_back(operand.name);
  const auto operand_named = [&](const std::string& name) {
    return static_cast<int>(choose(name, operand_names, "operand"));
  };

  Scanner scanner(text);
  const std::string first = scanner.at_word() ? scanner.word("") : "";
  if (scanner.at_end()) {
    if (first == "workspace") return {text, Kind::kWorkspace};
    if (first == "attributes") return {text, Kind::kAttributes};
    if (std::ranges::count(operand_names, first) != 0) {
      return {text, Kind::kPointer, operand_named(first)};
    }
  }

  const Names functions{"i32",      "i64",       "f32",      "f64", "span", "matrix",
                        "tma_load", "tma_store", "ceil_div", "min", "max",  "stride"};
  const size_t function = scanner.accept("(") && !first.empty()
                              ? choose(first, functions, "function")
                              : functions.size();
  if (function > static_cast<size_t>(Kind::kTmaStore)) {
    return {.text = text, .expressions = {Expression::parse(text)}};
  }

  Argument argument{text, static_cast<Kind>(function)};
  if (argument.kind >= Kind::kSpan) {
    argument.operand = operand_named(scanner.word("an operand"));
    check_operand_suits(argument.kind, operands[argument.operand]);
    const int lengths = argument.kind == Kind::kTmaLoad ? 2 : argument.kind == Kind::kTmaStore;
    for (int i = 0; i < lengths; ++i) {
      scanner.expect(",");
      argument.expressions.push_back(Expression::parse(scanner));
    }
  } else {
    argument.expressions = {Expression::parse(scanner)};
  }
  scanner.expect(")");
  scanner.expect_end();
  return argument;
}

}  // namespace aicf::jit
