// A signature applied to one call: the values of its names, and whether the call is valid.
#pragma once

#include <aicf/base/shape.hpp>
#include <aicf/base/signature.hpp>

namespace aicf::base {

class Match {
 public:
  /// A dimension of an input.
  struct Place {
    size_t input;
    size_t dim;
    bool may_be_one;
  };

  /// A name, or one dimension of "...".
  struct Binding {
    Value value{};
    std::vector<Place> places{};  // where it stands alone as a length, the required inputs first
    bool may_grow = true;         // each of those may be broadcast
  };

  /// Gives each name the value that it has where it first stands, and refuses nothing. It reads the
  /// inputs' dtypes and shapes, and the attributes. Both arguments must outlive it.
  Match(const Signature& signature, const AicfCall& call)
      : signature_(&signature), call_(&call), names_(signature.names.size()) {
    for (size_t place = 0; place < names_.size(); ++place) {
      const Signature::Name& name = signature.names[place];
      if (name.kind == Kind::kOperand) names_[place].value = input(name.index) != nullptr;
      if (name.kind == Kind::kAttribute) names_[place].value = attribute(name.index);
      if (name.kind == Kind::kLength || name.kind == Kind::kDtype) names_[place].value = 0;
    }
    for (const bool optional : {false, true}) {
      for (size_t index = 0; index < signature.input_count; ++index) {
        const bool is_due = signature.operands[index].is_optional() == optional;
        if (is_due && input(index) != nullptr) bind_input(index);
      }
    }
    if (const auto count = signature.find("count(...)")) {
      names_[*count].value = known(length_product(batch_shape()));
    }
    for (size_t place = 0; place < names_.size(); ++place) {
      if (const auto& value = signature.names[place].value) names_[place].value = evaluate(*value);
    }
  }

  /// Throws INVALID_ARGUMENT, with the dtypes and shapes at fault, unless the call is valid. An
  /// unknown length matches any other.
  void check() const {
    for (size_t index = 0; index < signature_->input_count; ++index) {
      if (input(index) != nullptr) check_dtype_and_rank(index);
    }
    for (size_t place = 0; place < names_.size(); ++place) check_name(place);
    for (const Signature::Condition& condition : signature_->conditions) check(condition);
    for (size_t index = 0; index < signature_->input_count; ++index) {
      if (input(index) != nullptr) check_lengths(index);
    }
    for (const auto& output : std::span(signature_->operands).subspan(signature_->input_count)) {
      for (const Signature::Length& length : output.lengths) {
        const int64_t value = evaluate(length.value).value_or(0);
        if (value < 0)
          reject(output.name, " is ", output.text, ", which gives a length of ", value);
      }
    }
  }

  /// By its place in Signature::names. One that only an absent input would give is 0.
  [[nodiscard]] const Binding& name(size_t place) const { return names_[place]; }
  /// The dimensions of "...", from the first.
  [[nodiscard]] std::span<const Binding> batch() const { return batch_; }

  [[nodiscard]] Value evaluate(const Expression& expression) const {
    return expression.evaluate([&](const Expression& name) { return names_[name.number].value; });
  }

  /// The branch that a length such as "q_offsets ? 1 : b" takes in this call.
  [[nodiscard]] const Expression& chosen(const Expression& length) const {
    const Expression* branch = &length;
    while (branch->kind == Expression::Kind::kChoice) {
      const Value condition = evaluate(branch->operands[0]);
      if (!condition) break;
      branch = &branch->operands[*condition != 0 ? 1 : 2];
    }
    return *branch;
  }

  /// Whether an input gives this length, rather than having to agree with a formula.
  [[nodiscard]] bool is_free(const Expression& length) const {
    return length.kind == Expression::Kind::kName &&
           signature_->names[length.number].kind == Kind::kLength;
  }

  /// AICF_DTYPE_NONE where the operand has a choice, or `infer` decides.
  [[nodiscard]] AicfDtype dtype_of(const Signature::Operand& operand) const {
    if (operand.dtype_name) {
      return static_cast<AicfDtype>(names_[*operand.dtype_name].value.value_or(AICF_DTYPE_NONE));
    }
    return std::has_single_bit(operand.dtypes) ? std::countr_zero(operand.dtypes) : 0;
  }

  /// With no length broadcast.
  [[nodiscard]] Shape shape_of(const Signature::Operand& operand) const {
    Shape shape = operand.has_batch ? batch_shape() : Shape();
    for (const Signature::Length& length : operand.lengths) {
      shape.push_back(evaluate(length.value).value_or(AICF_UNKNOWN_LENGTH));
    }
    return shape;
  }

 private:
  using Kind = Signature::Name::Kind;

  static Value known(int64_t length) { return length == AICF_UNKNOWN_LENGTH ? Value() : length; }

  [[nodiscard]] const TensorDesc* input(size_t index) const {
    const bool given = index < signature_->input_count && index < call_->num_inputs;
    return given ? call_->inputs[index] : nullptr;
  }

  [[nodiscard]] Value attribute(size_t index) const {
    const Signature::Attribute& field = signature_->attributes[index];
    const auto read = [&](auto value) -> int64_t {
      uint32_t size = 0;
      if (call_->attr != nullptr) std::memcpy(&size, call_->attr, sizeof size);
      const void* attr =
          field.offset + sizeof value <= size ? call_->attr : signature_->default_attr.data();
      std::memcpy(&value, static_cast<const char*>(attr) + field.offset, sizeof value);
      return value;
    };
    if (field.type == AICF_ATTR_FLOAT || field.type == AICF_ATTR_INT_LIST) return {};
    return field.type == AICF_ATTR_INT ? read(int64_t{}) : read(int32_t{});
  }

  [[nodiscard]] Shape batch_shape() const {
    Shape shape;
    for (const Binding& dim : batch_) shape.push_back(dim.value.value_or(AICF_UNKNOWN_LENGTH));
    return shape;
  }

  /// An optional input never makes a broadcast grow.
  void bind(Binding& binding, Place place) const {
    const Value length = known(input(place.input)->shape[place.dim]);
    const bool is_first = binding.places.empty();
    const bool grows = binding.may_grow && !signature_->operands[place.input].is_optional();
    const bool is_broadcast = place.may_be_one && length == 1;
    if (is_first || (!is_broadcast && (binding.value ? grows && binding.value == 1 : true))) {
      binding.value = length;
    }
    if (is_first || grows) binding.may_grow = place.may_be_one;
    binding.places.push_back(place);
  }

  void bind_input(size_t index) {
    const Signature::Operand& operand = signature_->operands[index];
    const TensorDesc& tensor = *input(index);
    if (operand.dtype_name) {
      Binding& dtype = names_[*operand.dtype_name];
      if (dtype.places.empty()) dtype.value = tensor.dtype;
      dtype.places.push_back({index, 0, false});
    }
    const auto rank = static_cast<size_t>(tensor.ndim);
    const size_t named = std::min(operand.lengths.size(), rank);
    for (size_t from_end = named; from_end >= 1; --from_end) {
      const Signature::Length& length = operand.lengths[operand.lengths.size() - from_end];
      if (const Expression& value = chosen(length.value); is_free(value)) {
        bind(names_[value.number], {index, rank - from_end, length.may_be_one});
      }
    }
    if (!operand.has_batch) return;
    const size_t leading = rank - named;
    if (batch_may_grow_ && !operand.is_optional()) {
      if (leading > batch_.size()) batch_.insert(batch_.begin(), leading - batch_.size(), {});
      batch_may_grow_ = operand.batch_broadcasts;
    }
    for (size_t from_end = std::min(leading, batch_.size()); from_end >= 1; --from_end) {
      bind(batch_[batch_.size() - from_end], {index, leading - from_end, operand.batch_broadcasts});
    }
  }

  /// "a is bf16[64,128]"
  [[nodiscard]] std::string about(size_t index) const {
    return cat(signature_->operands[index].name, " is ", tensor_text(*input(index)));
  }

  void check_dtype_and_rank(size_t index) const {
    const Signature::Operand& operand = signature_->operands[index];
    const TensorDesc& tensor = *input(index);
    if (operand.dtype_name && dtype_of(operand) != tensor.dtype) {
      reject(about(names_[*operand.dtype_name].places[0].input), " and ", about(index),
             ", but they must have one dtype");
    }
    if (!has_dtype(operand.dtypes, tensor.dtype)) {
      reject(about(index), ", but must be ", list_of(dtype_names(operand.dtypes), "or"));
    }
    const auto rank = static_cast<size_t>(tensor.ndim);
    const size_t named = operand.lengths.size();
    if (operand.has_any_shape || operand.broadcasts || rank == named) return;
    if (rank < named || !operand.has_batch) {
      reject(about(index), ", but must be ", operand.text, ", with ",
             operand.has_batch ? "at least " : "", named,
             named == 1 ? " dimension" : " dimensions");
    }
  }

  void check_name(size_t place) const {
    const Signature::Name& name = signature_->names[place];
    const int64_t value = names_[place].value.value_or(0);
    if (name.kind == Kind::kAttribute) {
      const auto choices = std::ssize(signature_->attributes[name.index].enum_names);
      if (choices != 0 && (value < 0 || value >= choices)) {
        reject(name.text, " is ", value, ", but must be from 0 to ", choices - 1);
      }
    }
    if (name.dtypes != 0 && value != AICF_DTYPE_NONE && !has_dtype(name.dtypes, value)) {
      reject(name.text, " is ", dtype_name(static_cast<AicfDtype>(value)), ", but must be ",
             list_of(dtype_names(name.dtypes), "or"));
    }
  }

  /// Adds the inputs and attributes that an expression depends on.
  void gather(const Expression& expression, std::vector<std::string>& facts) const {
    const auto add = [&](const std::string& fact) {
      if (std::ranges::find(facts, fact) == facts.end()) facts.push_back(fact);
    };
    Expression::for_each_name(expression, [&](const Expression& used) {
      const Signature::Name& name = signature_->names[used.number];
      const Binding& binding = names_[used.number];
      if (name.value) gather(*name.value, facts);
      if (!binding.places.empty()) add(about(binding.places[0].input));
      if (name.kind == Kind::kOperand && input(name.index) != nullptr) add(about(name.index));
      if (name.kind != Kind::kAttribute) return;
      const int64_t value = binding.value.value_or(0);
      if (signature_->attributes[name.index].type != AICF_ATTR_DTYPE) {
        add(cat(name.text, " is ", value));
      } else if (value != AICF_DTYPE_NONE) {
        add(cat(name.text, " is ", dtype_name(static_cast<AicfDtype>(value))));
      }
    });
  }

  [[nodiscard]] bool has_unknown_length() const {
    for (size_t index = 0; index < signature_->input_count; ++index) {
      if (input(index) == nullptr) continue;
      if (std::ranges::count(base::shape_of(*input(index)), AICF_UNKNOWN_LENGTH) != 0) return true;
    }
    return false;
  }

  void check(const Signature::Condition& condition) const {
    const Value holds = evaluate(condition.holds);
    if (holds ? *holds != 0 : has_unknown_length()) return;
    std::vector<std::string> facts;
    gather(condition.holds, facts);
    reject(list_of(facts, "and"), facts.empty() ? "" : ", but ",
           condition.why.empty() ? cat("it needs ", condition.holds.text) : condition.why);
  }

  void check_lengths(size_t index) const {
    const Signature::Operand& operand = signature_->operands[index];
    if (operand.has_any_shape) return;
    const Shape wanted = shape_of(operand);
    const std::span<const int64_t> given = base::shape_of(*input(index));
    const bool may_be_shorter = operand.broadcasts || operand.batch_broadcasts;
    bool fits = may_be_shorter ? given.size() <= wanted.size() : given.size() == wanted.size();
    bool broadcasts = may_be_shorter && !fits;
    bool in_batch = false;
    std::vector<std::string> facts;
    if (!fits && !batch_.empty()) facts.push_back(about(batch_[0].places[0].input));
    for (size_t from_end = 1; fits && from_end <= given.size(); ++from_end) {
      const int64_t length = given[given.size() - from_end];
      const size_t dim = wanted.size() - from_end;
      const Signature::Length* named = from_end <= operand.lengths.size()
                                           ? &operand.lengths[operand.lengths.size() - from_end]
                                           : nullptr;
      broadcasts = named != nullptr ? named->may_be_one : operand.batch_broadcasts;
      fits = lengths_match(length, wanted[dim]) || (broadcasts && length == 1);
      if (fits) continue;
      in_batch = named == nullptr;
      named != nullptr ? gather(chosen(named->value), facts)
                       : facts.push_back(about(batch_[dim].places[0].input));
    }
    if (fits) return;
    std::erase(facts, about(index));
    facts.push_back(about(index));
    if (in_batch && broadcasts && !operand.is_optional()) {
      reject(list_of(facts, "and"),
             operand.lengths.empty() ? ", which" : ", but their batch dimensions",
             " do not broadcast");
    }
    reject(list_of(facts, "and"), ", but ", operand.name,
           broadcasts ? " must broadcast to " : " must be ",
           operand.text.substr(operand.text.find('[')), ", which is ", shape_text(wanted));
  }

  const Signature* signature_;
  const AicfCall* call_;
  std::vector<Binding> names_;
  std::vector<Binding> batch_;
  bool batch_may_grow_ = true;  // in rank
};

}  // namespace aicf::base
