#include "cli/outline.hpp"

#include <aicf/base/signature.hpp>
#include <set>

namespace aicf::cli {
namespace {

using base::Signature;

/// That of its first float input. T stands for it.
AicfDtype leading_dtype(const core::Problem& problem) {
  for (const auto& input : problem.inputs()) {
    if (input && base::is_float(input->dtype)) return input->dtype;
  }
  return AICF_F32;
}

/// A formula says what it takes by a signature. Without one, the outline follows the op's first
/// sample, and takes the optional inputs of the others where they go with its dtypes.
class Outliner {
 public:
  Outliner(const core::Registry& registry, const core::Op& op, const OutlineOptions& options)
      : op_(&op), options_(&options), signature_(op.signature()) {
    if (!options.signature.empty()) {
      signature_ = &narrowed_.emplace(Signature::parse(options.signature));
    }
    if (options.has_formula) return;
    for (const char* sample : std::span(op.descriptor().samples, op.descriptor().num_samples)) {
      base::guarded(nullptr, 0, [&] {  // `aicf check` reports one that is not valid
        problems_.push_back(
            registry.problem(formats::parse_sample(op.name(), sample), core::Device::cpu()));
      });
    }
  }

  Outline outline() {
    choose_attributes();
    for (size_t slot = 0; slot < op_->operand_count(); ++slot) {
      const bool is_optional = (op_->operand(slot).flags & AICF_OPERAND_OPTIONAL) != 0;
      const bool is_taken = problems_.empty() ? signature_ == nullptr || declared(slot) != nullptr
                                              : !is_optional || problems_[0].operand(slot);
      if (is_taken)
        operands_.emplace(slot, operand_at(slot, problems_.empty() ? nullptr : problems_.data()));
    }
    choose_dtypes();
    for (const core::Problem& problem : problems_) add_sample(problem);
    std::set<size_t> dtype_names;
    for (auto& [slot, operand] : operands_) {
      name_lengths(slot, operand);
      if (const Signature::Operand* known = declared(slot)) {
        operand.dtype_is_implied = std::has_single_bit(known->dtypes) ||
                                   (known->dtype_name && dtype_names.contains(*known->dtype_name));
        if (known->dtype_name && !operand.is_optional()) dtype_names.insert(*known->dtype_name);
      }
      result_.operands.push_back(operand);
    }
    if (narrowed_) {
      for (const auto& condition : narrowed_->conditions)
        result_.conditions.push_back(condition.holds);
    }
    return std::move(result_);
  }

 private:
  [[nodiscard]] const Signature::Operand* declared(size_t slot) const {
    if (signature_ == nullptr) return nullptr;
    const auto place = signature_->find(op_->operand(slot).name);
    return place ? &signature_->operands[signature_->names[*place].index] : nullptr;
  }

  /// A dtype attribute would change the types of the kernel's pointers.
  void choose_attributes() {
    for (const core::Op::Attribute& field : op_->attributes()) {
      const bool is_set = !problems_.empty() && !op_->is_default(field, problems_[0].attr());
      if (narrowed_ ? narrowed_->find(field.descriptor->name).has_value()
                    : field.descriptor->type != AICF_ATTR_DTYPE || is_set) {
        result_.attributes.push_back(field.descriptor);
      }
    }
  }

  [[nodiscard]] Outline::Operand operand_at(size_t slot, const core::Problem* problem) const {
    const size_t inputs = op_->inputs().size();
    Outline::Operand operand{&op_->operand(slot), slot < inputs ? slot : slot - inputs};
    const Signature::Operand* known = declared(slot);
    if (known != nullptr && std::has_single_bit(known->dtypes)) {
      operand.dtype = std::countr_zero(known->dtypes);
    } else if (problem != nullptr && problem->operand(slot)->dtype != leading_dtype(*problem)) {
      operand.dtype = problem->operand(slot)->dtype;
    }
    operand.is_strided =
        std::ranges::count(base::split(options_->strided, ' '), operand.name()) != 0;
    return operand;
  }

  void choose_dtypes() {
    std::vector<AicfDtype>& dtypes = result_.dtypes;
    for (const AicfDtype dtype : options_->on_gpu
                                     ? std::vector<AicfDtype>{AICF_F32, AICF_F16, AICF_BF16}
                                     : std::vector<AicfDtype>{AICF_F32, AICF_F64}) {
      if (problems_.empty() || fitted(problems_[0], dtype)) dtypes.push_back(dtype);
    }
    if (dtypes.empty()) dtypes.push_back(leading_dtype(problems_[0]));
    const bool has_t = std::ranges::any_of(
        operands_, [](const auto& entry) { return entry.second.dtype == AICF_DTYPE_NONE; });
    if (!options_->on_gpu || !has_t) dtypes.resize(1);
  }

  /// The problem with the outline's dtypes and dense operands, if that is valid and taken.
  [[nodiscard]] std::optional<core::Problem> fitted(const core::Problem& problem,
                                                    AicfDtype t) const {
    for (const core::Op::Attribute& field : op_->attributes()) {
      const bool is_taken = std::ranges::count(result_.attributes, field.descriptor) != 0;
      if (!is_taken && !op_->is_default(field, problem.attr())) return {};
    }
    formats::BoundProblem bound = problem.bound();
    std::ranges::fill(bound.outputs, std::nullopt);
    for (size_t slot = 0; slot < bound.inputs.size(); ++slot) {
      std::optional<formats::TensorSpec>& input = bound.inputs[slot];
      if (!input) continue;
      input = formats::dense_spec(operands_.at(slot).dtype_with(t), input->shape);
      input->name = op_->operand(slot).name;
    }
    std::optional<core::Problem> result;
    base::guarded(nullptr, 0,
                  [&] { result.emplace(problem.shared_op(), bound, problem.device()); });
    for (size_t slot = bound.inputs.size(); result && slot < op_->operand_count(); ++slot) {
      if (result->operand(slot)->dtype != operands_.at(slot).dtype_with(t)) return {};
    }
    return result;
  }

  void add_sample(const core::Problem& problem) {
    auto before = operands_;
    bool is_taken = true;
    for (size_t slot = 0; slot < problem.inputs().size(); ++slot) {
      if (!problem.inputs()[slot] || operands_.contains(slot)) continue;
      operands_.emplace(slot, operand_at(slot, &problem));
      is_taken = is_taken && !changes_shapes(op_->operand(slot).name);
    }
    const auto sample = is_taken ? fitted(problem, result_.dtypes[0]) : std::nullopt;
    if (!sample) {
      operands_ = std::move(before);
      return;
    }
    result_.samples.push_back(sample->spec());
    for (const auto& [slot, operand] : operands_) {
      if (!sample->operand(slot)) continue;
      size_t& least = least_ranks_.emplace(slot, SIZE_MAX).first->second;
      least = std::min(least, sample->operand(slot)->shape.size());
    }
  }

  /// Whether some length is written "NAME ? ... : ...".
  [[nodiscard]] bool changes_shapes(const std::string& name) const {
    if (signature_ == nullptr) return false;
    return std::ranges::any_of(signature_->operands, [&](const Signature::Operand& operand) {
      return std::ranges::any_of(operand.lengths, [&](const Signature::Length& length) {
        return length.value.kind == base::Expression::Kind::kChoice &&
               length.value.operands[0].text == name;
      });
    });
  }

  /// A number, or a name that operands share. Empty for a formula.
  [[nodiscard]] std::string shared_name(const base::Expression& length) const {
    if (length.kind == base::Expression::Kind::kNumber) return length.text;
    if (length.kind == base::Expression::Kind::kName) {
      const bool is_free = signature_->names[length.number].kind == Signature::Name::Kind::kLength;
      return is_free ? length.text : "";
    }
    if (length.kind != base::Expression::Kind::kChoice) return "";
    for (size_t slot = 0; slot < op_->inputs().size(); ++slot) {
      if (op_->operand(slot).name == length.operands[0].text && !operands_.contains(slot)) {
        return shared_name(length.operands[2]);
      }
    }
    return "";
  }

  /// For the product of the dimensions that "..." stands for.
  [[nodiscard]] std::string batch_name() const {
    const bool is_alone = std::ranges::all_of(
        signature_->operands, [](const auto& operand) { return operand.lengths.empty(); });
    std::string name = is_alone ? "n" : "rows";
    const auto place = signature_->find(name);
    const bool is_taken =
        place && signature_->names[*place].kind != Signature::Name::Kind::kDefined;
    return is_taken ? "batch_count" : name;
  }

  /// A formula does not broadcast. Elsewhere, a length that may do so gets a name of its own.
  void name_lengths(size_t slot, Outline::Operand& operand) const {
    std::vector<std::string>& lengths = operand.lengths;
    const Signature::Operand* known = declared(slot);
    if (known == nullptr || known->has_any_shape) {
      lengths.resize(std::max<size_t>(least_ranks_.contains(slot) ? least_ranks_.at(slot) : 1, 1));
    } else {
      const auto is_shared = [&](bool may_be_one) { return !may_be_one || options_->has_formula; };
      if (known->has_batch)
        lengths.push_back(is_shared(known->batch_broadcasts) ? batch_name() : "");
      for (const Signature::Length& length : known->lengths) {
        lengths.push_back(is_shared(length.may_be_one) ? shared_name(length.value) : "");
      }
      operand.rank_is_exact = !known->has_batch && !known->broadcasts && !lengths.empty();
      if (lengths.empty()) lengths.emplace_back("1");
    }
    for (size_t dim = 0; dim < lengths.size(); ++dim) {
      if (lengths[dim].empty()) lengths[dim] = base::cat(operand.name(), "_", dim);
    }
  }

  const core::Op* op_;
  const OutlineOptions* options_;
  std::optional<Signature> narrowed_;
  const Signature* signature_;
  std::vector<core::Problem> problems_;
  // By a slot that counts the inputs and then the outputs.
  std::map<size_t, Outline::Operand> operands_;
  std::map<size_t, size_t> least_ranks_;
  Outline result_;
};

}  // namespace

Outline Outline::of(const core::Registry& registry, const core::Op& op,
                    const OutlineOptions& options) {
  return Outliner(registry, op, options).outline();
}

}  // namespace aicf::cli
