#include "python/native/shape_formulas.hpp"

#include <aicf/base/match.hpp>

#include "python/native/call.hpp"

namespace aicf::python {
namespace {

using base::Expression;
using base::Signature;

class FormulaWriter {
 public:
  FormulaWriter(Request& request, const Signature& signature, const AicfCall& call)
      : request_(&request), signature_(&signature), match_(signature, call) {}

  nb::object shape_of(const Signature::Operand& output, AicfDtype dtype) {
    is_open_ = output.has_any_shape || has_undecided_input();
    std::vector<nb::object> lengths;
    for (const auto& dim : match_.batch().first(output.has_batch ? match_.batch().size() : 0)) {
      lengths.push_back(of_length(dim));
    }
    for (const Signature::Length& length : output.lengths) lengths.push_back(of(length.value));
    if (base::dtype_bits(dtype) == 4 && !lengths.empty()) {
      lengths.back() = nb::make_tuple("/", lengths.back(), 2);
    }
    nb::list shape;
    for (const nb::object& length : lengths) shape.append(length);
    return is_open_ ? nb::none() : nb::object(shape);
  }

 private:
  /// Whether it depends on an unknown length which name an input gives.
  [[nodiscard]] bool has_undecided_input() const {
    for (const auto& input : std::span(signature_->operands).first(signature_->input_count)) {
      for (const Signature::Length& length : input.lengths) {
        if (match_.chosen(length.value).kind == Expression::Kind::kChoice) return true;
      }
    }
    return false;
  }

  nb::object of(const Expression& expression) {
    using enum Expression::Kind;
    if (expression.kind == kNumber) return nb::int_(expression.number);
    if (expression.kind == kName) return of_name(static_cast<size_t>(expression.number));
    nb::list formula;
    formula.append(str_of(expression.kind == kChoice ? "?" : Expression::sign_of(expression.kind)));
    for (const Expression& operand : expression.operands) formula.append(of(operand));
    return tuple_of(formula);
  }

  nb::object of_name(size_t place) {
    const Signature::Name& name = signature_->names[place];
    if (name.value) return of(*name.value);
    if (name.kind == Signature::Name::Kind::kLength) return of_length(match_.name(place));
    if (name.kind == Signature::Name::Kind::kCount) {
      nb::object count = nb::int_(1);
      for (const auto& dim : match_.batch()) count = nb::make_tuple("*", count, of_length(dim));
      return count;
    }
    const base::Value value = match_.name(place).value;
    if (!value) is_open_ = true;
    return nb::int_(value.value_or(0));
  }

  /// In a valid call, a place that cannot be broadcast has the length itself. An optional input
  /// never makes it grow.
  [[nodiscard]] nb::object of_length(const base::Match::Binding& binding) const {
    nb::object formula;
    for (const base::Match::Place& place : binding.places) {
      if (formula && signature_->operands[place.input].is_optional()) break;
      if (!place.may_be_one) return of_place(place);
      formula = formula ? nb::object(nb::make_tuple("broadcast", formula, of_place(place)))
                        : of_place(place);
    }
    return formula ? formula : nb::int_(0);
  }

  [[nodiscard]] nb::object of_place(const base::Match::Place& place) const {
    const Array& array = *request_->array(place.input);
    const nb::tuple length =
        nb::make_tuple("length", str_of(request_->op().inputs[place.input].name), place.dim);
    const bool is_last = place.dim + 1 == static_cast<size_t>(array.tensor.ndim);
    return array.in_pairs && is_last ? nb::make_tuple("*", length, 2) : length;
  }

  Request* request_;
  const Signature* signature_;
  base::Match match_;
  bool is_open_ = false;
};

}  // namespace

nb::object shape_formulas(Runtime& runtime, RawArguments raw) {
  Request request(runtime, raw);
  view_types(request);
  AicfCall call{};
  call.num_inputs = request.get().num_inputs;
  call.inputs = request.get().inputs;
  call.attr = request.get().attr;
  const Signature* signature = request.op().parsed_signature();
  size_t slot = call.num_inputs;
  nb::list shapes;
  for (const InferredOutput& output : request.infer()) {
    shapes.append(signature == nullptr ? nb::none()
                                       : FormulaWriter(request, *signature, call)
                                             .shape_of(signature->operands[slot++], output.dtype));
  }
  return shapes;
}

}  // namespace aicf::python
