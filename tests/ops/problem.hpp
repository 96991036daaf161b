// A problem of a built-in op, written as a sample is, with its operands in host memory.
#pragma once

#include <aicf/builtin_ops.h>

#include <aicf/sdk/op.hpp>
#include <functional>
#include <limits>
#include <memory>
#include <string>
#include <vector>

#include "formats/problem_spec.hpp"

namespace aicf::test {

constexpr double kInf = std::numeric_limits<double>::infinity();
constexpr double kNan = std::numeric_limits<double>::quiet_NaN();

using Values = std::vector<double>;

const AicfOpDesc& builtin_op(const std::string& name);

/// `value`, rounded to a dtype.
double rounded_to(AicfDtype dtype, double value);

/// Whether `got` is what some number within the error bound rounds to.
bool admits(const sdk::Expected& expected, AicfDtype dtype, double got);

/// The position of the first element that is not admitted, or else the count.
size_t first_wrong(const std::vector<sdk::Expected>& expected, AicfDtype dtype, const Values& got);

/// What an op's `infer` answers.
struct Inferred {
  AicfDtype dtype = AICF_DTYPE_NONE;
  std::vector<int64_t> shape{};
  std::vector<int64_t> sizes{};
  double flops = 0;

  [[nodiscard]] std::string text() const {
    return std::string(sdk::dtype_name(dtype)) + sdk::shape_text(shape);
  }
};

/// `line` is "OP OPERAND... NAME=VALUE...", where a length of 999 stands for an unknown one. Throws
/// what the op refuses.
Inferred infer(const std::string& line);

class Problem {
 public:
  struct Operand {
    formats::TensorSpec spec;
    std::shared_ptr<std::byte> memory;  // shared by aliases, and touched only at the elements
    formats::Storage storage;

    [[nodiscard]] TensorDesc desc() const;
    void set(const Values& values) const;
  };

  /// The inputs start as noise of both signs, but for those that the op fills or the line states.
  explicit Problem(const std::string& line);

  /// Gives an input's elements in row-major order. The values repeat as often as is needed.
  Problem& set(const std::string& name, const Values& values);
  Problem& fill(const std::string& name, const std::function<double(int64_t)>& value_at);
  [[nodiscard]] Values get(const std::string& name) const;

  /// Writes NaN wherever the indices say that no result depends on an input.
  Problem& poison_unread();

  /// The flops and bytes of the op's `cost`, given the indices that the line states.
  [[nodiscard]] std::pair<double, double> cost() const;

  /// The reference's answer for every element of the output.
  [[nodiscard]] std::vector<sdk::Expected> expected(
      AicfPrecision precision = AICF_PRECISION_FULL) const;

  [[nodiscard]] const std::string& line() const { return line_; }
  [[nodiscard]] const char* op() const { return op_->name; }
  [[nodiscard]] const void* attr() const { return bound_.attributes.data(); }
  /// The inputs by slot, null where absent, and then the output.
  [[nodiscard]] const std::vector<std::unique_ptr<Operand>>& operands() const { return operands_; }
  [[nodiscard]] const Operand& operand(const std::string& name) const;
  /// An input in the format that the line gives it. Its own memory is always strided.
  [[nodiscard]] Operand packed(size_t input) const;

 private:
  /// Every operand's descriptor, in the same order.
  [[nodiscard]] std::vector<TensorDesc> tensors() const;
  void fill_by_op(uint64_t seed);

  std::string line_;
  const AicfOpDesc* op_;
  formats::BoundProblem bound_;
  std::vector<std::unique_ptr<Operand>> operands_;
};

}  // namespace aicf::test
