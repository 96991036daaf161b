#include "expression.hpp"

#include <cmath>

namespace aicf::jit {
namespace {

constexpr int kMaxDepth = 64;

struct Operator {
  std::string_view sign;
  int precedence;
};

// A sign stands before any that it starts with.
constexpr Operator kOperators[] = {{"||", 1}, {"&&", 2}, {"==", 3}, {"!=", 3}, {"<=", 4},
                                   {">=", 4}, {"<", 4},  {">", 4},  {"+", 5},  {"-", 5},
                                   {"*", 6},  {"/", 6},  {"%", 6}};

bool fits(double estimate) { return std::abs(estimate) < 9e18; }

Value apply(std::string_view sign, int64_t a, int64_t b) {
  const auto x = static_cast<double>(a);
  const auto y = static_cast<double>(b);
  if (sign == "||") return a != 0 || b != 0;
  if (sign == "&&") return a != 0 && b != 0;
  if (sign == "==") return a == b;
  if (sign == "!=") return a != b;
  if (sign == "<=") return a <= b;
  if (sign == ">=") return a >= b;
  if (sign == "<") return a < b;
  if (sign == ">") return a > b;
  if (sign == "min") return std::min(a, b);
  if (sign == "max") return std::max(a, b);
  if (sign == "+") return fits(x + y) ? Value(a + b) : Value();
  if (sign == "-") return fits(x - y) ? Value(a - b) : Value();
  if (sign == "*") return fits(x * y) ? Value(a * b) : Value();
  if (b == 0 || !fits(x)) return {};
  if (sign == "/") return a / b;
  if (sign == "%") return a % b;
  return a / b + (a % b != 0 && (a < 0) == (b < 0) ? 1 : 0);  // ceil_div
}

Value combine(std::string_view sign, Value a, Value b) {
  if (a && sign == "&&" && *a == 0) return 0;
  if (a && sign == "||" && *a != 0) return 1;
  return a && b ? apply(sign, *a, *b) : Value();
}

class Evaluator {
 public:
  Evaluator(Scanner& scanner, const Values& values) : scanner_(scanner), values_(values) {}

  Value expression(int weakest = 1) {
    Value left = term();
    while (true) {
      const auto* next = std::ranges::find_if(
          kOperators, [&](const Operator& op) { return scanner_.rest().starts_with(op.sign); });
      if (next == std::end(kOperators) || next->precedence < weakest) return left;
      scanner_.expect(next->sign);
      left = combine(next->sign, left, expression(next->precedence + 1));
    }
  }

 private:
  Value term() {
    if (++depth_ > kMaxDepth) reject("the nesting is deeper than the limit of ", kMaxDepth);
    const Value value = unguarded_term();
    --depth_;
    return value;
  }

  Value unguarded_term() {
    if (scanner_.at_number()) return scanner_.number();
    if (scanner_.accept("-")) return combine("-", 0, term());
    if (scanner_.accept("!")) return combine("==", 0, term());
    if (scanner_.accept("(")) return closed(expression());
    const std::string name = scanner_.word("a number or a name");
    return scanner_.accept("(") ? closed(call(name)) : value_of(name);
  }

  Value closed(Value value) {
    scanner_.expect(")");
    return value;
  }

  Value call(const std::string& function) {
    if (function == "stride") {
      const std::string operand = scanner_.word("an operand");
      scanner_.expect(",");
      return value_of(stride_name(operand, scanner_.number()));
    }
    choose(function, {"ceil_div", "min", "max", "stride"}, "function");
    const Value first = expression();
    scanner_.expect(",");
    return combine(function, first, expression());
  }

  [[nodiscard]] Value value_of(const std::string& name) const {
    if (const auto found = values_.find(name); found != values_.end()) return found->second;
    Names alike;
    for (const auto& [other, value] : values_) {
      if (other.ends_with(')') == name.ends_with(')')) alike.push_back(other);
    }
    choose(name, alike, "name");
    return {};
  }

  Scanner& scanner_;
  const Values& values_;
  int depth_ = 0;
};

}  // namespace

std::string stride_name(std::string_view operand, int64_t dimension) {
  return cat("stride(", operand, ", ", dimension, ")");
}

Value evaluate(std::string_view expression, const Values& values) {
  Scanner scanner(expression);
  const Value value = Evaluator(scanner, values).expression();
  scanner.expect_end();
  return value;
}

std::string read_expression(Scanner& scanner, const Values& values) {
  const std::string_view start = scanner.rest();
  Evaluator(scanner, values).expression();
  return std::string(start.substr(0, start.size() - scanner.rest().size()));
}

}  // namespace aicf::jit
