// Integer expressions, such as "ceil_div(n, BLOCK_N)". They have C's operators and precedence.
#pragma once

#include <aicf/base/scanner.hpp>
#include <array>
#include <cmath>
#include <optional>

namespace aicf::base {

/// No value: it is not known yet, or it comes from an overflow or a division by zero.
using Value = std::optional<int64_t>;

struct Expression {
  /// The binary operators are in the order of kSigns.
  enum class Kind {
    kOr,
    kAnd,
    kEqual,
    kUnequal,
    kAtMost,
    kAtLeast,
    kLess,
    kGreater,
    kAdd,
    kSubtract,
    kMultiply,
    kDivide,
    kRemainder,
    kCeilDiv,
    kMin,
    kMax,
    kChoice,  // a ? b : c
    kNumber,
    kName
  };

  Kind kind = Kind::kNumber;
  /// As it was written. "stride(x, 0)" and "count(...)" are names, and are spelt just so.
  std::string text{};
  /// A number's value. A name's is for its reader to set, such as its place in a table.
  int64_t number = 0;
  std::vector<Expression> operands{};

  /// Reads as much as makes an expression, and rejects bad syntax.
  static Expression parse(Scanner& scanner);
  /// The same for a whole text.
  static Expression parse(std::string_view text);

  /// The operator or function of a kind before kChoice.
  static std::string_view sign_of(Kind kind) {
    constexpr std::array<std::string_view, 16> kSigns{
        "||", "&&", "==", "!=", "<=", ">=",       "<",   ">",
        "+",  "-",  "*",  "/",  "%",  "ceil_div", "min", "max"};
    return kSigns[static_cast<size_t>(kind)];
  }

  /// `value_of` is given each name that is needed, as an Expression.
  template <class Lookup>
  [[nodiscard]] Value evaluate(const Lookup& value_of) const {
    if (kind == Kind::kNumber) return number;
    if (kind == Kind::kName) return value_of(*this);
    const Value first = operands[0].evaluate(value_of);
    if (kind == Kind::kChoice)
      return first ? operands[*first != 0 ? 1 : 2].evaluate(value_of) : first;
    if (first && kind == (*first != 0 ? Kind::kOr : Kind::kAnd)) return *first != 0;
    const Value second = operands[1].evaluate(value_of);
    return first && second ? apply(*first, *second) : Value();
  }

  /// `self` may be const or not.
  template <class Self, class Visit>
  static void for_each_name(Self& self, const Visit& visit) {
    if (self.kind == Kind::kName) visit(self);
    for (auto& operand : self.operands) for_each_name(operand, visit);
  }

 private:
  [[nodiscard]] Value apply(int64_t a, int64_t b) const {
    const auto fits = [](double estimate) { return std::abs(estimate) < 9e18; };
    const auto x = static_cast<double>(a);
    const auto y = static_cast<double>(b);
    switch (kind) {
      case Kind::kOr: return a != 0 || b != 0;
      case Kind::kAnd: return a != 0 && b != 0;
      case Kind::kEqual: return a == b;
      case Kind::kUnequal: return a != b;
      case Kind::kAtMost: return a <= b;
      case Kind::kAtLeast: return a >= b;
      case Kind::kLess: return a < b;
      case Kind::kGreater: return a > b;
      case Kind::kMin: return std::min(a, b);
      case Kind::kMax: return std::max(a, b);
      case Kind::kAdd: return fits(x + y) ? Value(a + b) : Value();
      case Kind::kSubtract: return fits(x - y) ? Value(a - b) : Value();
      case Kind::kMultiply: return fits(x * y) ? Value(a * b) : Value();
      default: break;
    }
    if (b == 0 || !fits(x)) return {};
    if (kind == Kind::kRemainder) return a % b;
    return a / b + (kind == Kind::kCeilDiv && a % b != 0 && (a < 0) == (b < 0) ? 1 : 0);
  }
};

namespace detail {

class ExpressionParser {
 public:
  explicit ExpressionParser(Scanner& scanner) : scanner_(&scanner) {}

  Expression expression() {
    const std::string_view start = scanner_->rest();
    Expression condition = operation(1);
    if (!scanner_->accept("?")) return condition;
    return nested([&] {
      Expression then = expression();
      scanner_->expect(":");
      return joined(Kind::kChoice, start, std::move(condition), std::move(then), expression());
    });
  }

 private:
  using Kind = Expression::Kind;

  static constexpr int kMaxDepth = 64;
  static constexpr int kMaxOperators = 1000;

  template <class... Operands>
  Expression joined(Kind kind, std::string_view start, Operands... operands) {
    if (++operators_ > kMaxOperators) reject("it has over ", int64_t{kMaxOperators}, " operators");
    Expression result{kind, text_from(start)};
    (result.operands.push_back(std::move(operands)), ...);
    return result;
  }

  std::string text_from(std::string_view start) {
    return std::string(trim(start.substr(0, start.size() - scanner_->rest().size())));
  }

  template <class Body>
  Expression nested(const Body& body) {
    if (++depth_ > kMaxDepth)
      reject("the nesting is deeper than the limit of ", int64_t{kMaxDepth});
    Expression result = body();
    --depth_;
    return result;
  }

  Expression operation(int weakest) {
    constexpr std::array kPrecedences{1, 2, 3, 3, 4, 4, 4, 4, 5, 5, 6, 6, 6};
    const std::string_view start = scanner_->rest();
    Expression left = term();
    while (true) {
      size_t next = 0;
      const auto sign = [&] { return Expression::sign_of(static_cast<Kind>(next)); };
      while (next < kPrecedences.size() && !scanner_->rest().starts_with(sign())) ++next;
      if (next == kPrecedences.size() || kPrecedences[next] < weakest) return left;
      scanner_->expect(sign());
      Expression right = operation(kPrecedences[next] + 1);
      left = joined(static_cast<Kind>(next), start, std::move(left), std::move(right));
    }
  }

  Expression term() {
    return nested([&] {
      const std::string_view start = scanner_->rest();
      if (scanner_->at_number()) {
        const int64_t number = scanner_->number();
        return Expression{Kind::kNumber, text_from(start), number};
      }
      if (scanner_->accept("-")) return joined(Kind::kSubtract, start, Expression{}, term());
      if (scanner_->accept("!")) return joined(Kind::kEqual, start, Expression{}, term());
      if (scanner_->accept("(")) return closed(expression());
      const std::string name = scanner_->word("a number or a name");
      return scanner_->accept("(") ? call(name, start) : Expression{Kind::kName, name};
    });
  }

  Expression closed(Expression inner) {
    scanner_->expect(")");
    return inner;
  }

  Expression call(const std::string& function, std::string_view start) {
    if (function == "count" && scanner_->accept("...")) return closed({Kind::kName, "count(...)"});
    if (function == "stride") {
      const std::string operand = scanner_->word("an operand");
      scanner_->expect(",");
      return closed({Kind::kName, cat("stride(", operand, ", ", scanner_->number(), ")")});
    }
    const size_t choice = choose(function, {"ceil_div", "min", "max", "stride"}, "function");
    Expression first = expression();
    scanner_->expect(",");
    Expression second = closed(expression());
    return joined(static_cast<Kind>(static_cast<size_t>(Kind::kCeilDiv) + choice), start,
                  std::move(first), std::move(second));
  }

  Scanner* scanner_;
  int depth_ = 0;
  int operators_ = 0;
};

}  // namespace detail

inline Expression Expression::parse(Scanner& scanner) {
  return detail::ExpressionParser(scanner).expression();
}

inline Expression Expression::parse(std::string_view text) {
  Scanner scanner(text);
  Expression expression = parse(scanner);
  scanner.expect_end();
  return expression;
}

}  // namespace aicf::base
