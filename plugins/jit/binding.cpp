#include "binding.hpp"

#include <aicf/tile/tma_rules.hpp>

namespace aicf::jit {
namespace {

using Kind = Argument::Kind;

/// A tensor at the rank that its operand is described with.
struct View {
  std::vector<int64_t> shape;
  std::vector<int64_t> strides;  // 0 where the length is 1

  /// Leading dimensions are added, or merged into the first. Nothing if their strides forbid that.
  static std::optional<View> of(const TensorDesc& tensor, int rank) {
    View view;
    for (int from_end = rank; from_end >= 1; --from_end) {
      view.shape.push_back(sdk::broadcast_length(tensor, from_end));
      view.strides.push_back(sdk::broadcast_stride(tensor, from_end));
    }
    const bool has_strides =
        sdk::element_count(tensor) != 0 && tensor.format == AICF_FORMAT_STRIDED;
    int64_t& length = view.shape[0];
    for (int from_end = rank + 1; from_end <= tensor.ndim; ++from_end) {
      const int64_t outer = sdk::broadcast_length(tensor, from_end);
      const int64_t stride = sdk::broadcast_stride(tensor, from_end);
      if (outer == 1) continue;
      if (length == 1) view.strides[0] = stride;
      if (has_strides && stride != view.strides[0] * length) return {};
      length = outer != 0 && length > INT64_MAX / outer ? INT64_MAX : length * outer;
    }
    return view;
  }
};

class Binder {
 public:
  Binder(const Description& description, Linkage linkage, const sdk::Call& call)
      : d_(description), call_(call) {
    result_.linkage = std::move(linkage);
  }

  Binding bind(const Configuration& configuration) {
    bind_given_names(configuration);
    bind_dtype();
    for (const Operand& operand : d_.operands) bind_operand(operand);
    for (const std::string& name : d_.integers) values_.emplace(name, 0);  // of absent operands
    for (const Operand& operand : d_.operands) {
      if (tensor_of(operand) != nullptr) match_lengths(operand, true);
    }
    for (const Expression& requirement : d_.requirements) {
      if (value_of(requirement) == 0) decline("needs ", requirement.text);
    }
    bind_launch_shape();
    for (const Argument& argument : d_.arguments) result_.arguments.push_back(bound(argument));
    result_.values = std::move(values_);
    return std::move(result_);
  }

 private:
  [[nodiscard]] size_t position_of(const Operand& operand) const {
    return &operand - d_.operands.data();
  }

  [[nodiscard]] const TensorDesc* tensor_of(const Operand& operand) const {
    return result_.linkage.tensor(d_, position_of(operand), call_);
  }

  void bind_given_names(const Configuration& configuration) {
    values_ = result_.linkage.enum_values;
    values_["sm_count"] = call_.device().sm_count;
    for (size_t i = 0; i < d_.constants.size(); ++i) {
      values_[d_.constants[i].name] = configuration.values[i];
    }
    for (const auto& [name, attribute] : result_.linkage.attributes) {
      if (attribute.type != AICF_ATTR_FLOAT) values_[name] = attribute.integer(call_);
    }
  }

  void bind_dtype() {
    result_.dtype = d_.dtypes[0];
    for (const Operand& operand : d_.operands) {
      const TensorDesc* tensor = tensor_of(operand);
      if (operand.dtype != AICF_DTYPE_NONE || tensor == nullptr) continue;
      result_.dtype = tensor->dtype;
      if (std::ranges::count(d_.dtypes, tensor->dtype) != 0) return;
      Names names;
      for (const AicfDtype dtype : d_.dtypes) names.emplace_back(sdk::dtype_name(dtype));
      decline("takes ", join(names, " or "), ", not ", sdk::dtype_name(tensor->dtype));
    }
  }

  void bind_operand(const Operand& operand) {
    const TensorDesc* tensor = tensor_of(operand);
    if (tensor == nullptr && !operand.optional) decline("needs the operand ", operand.name);
    if (tensor != nullptr && tensor->dtype != operand.dtype_with(result_.dtype)) {
      decline("needs ", operand.name, " in ", sdk::dtype_name(operand.dtype_with(result_.dtype)));
    }
    const std::vector<int64_t> zeros(operand.lengths.size());
    std::optional<View> view = View{zeros, zeros};
    if (tensor != nullptr) {
      check_format(operand, *tensor);
      check_layout(operand, *tensor);
      view = View::of(*tensor, static_cast<int>(zeros.size()));
    }
    if (!view) {
      decline("cannot merge the leading dimensions of ", operand.name, ", given its strides");
    }
    for (size_t i = 0; i < zeros.size(); ++i)
      values_[stride_name(operand.name, i)] = view->strides[i];
    views_.push_back(*view);
    if (tensor != nullptr) match_lengths(operand, false);
  }

  /// The host has seen to it that the description names the format somewhere.
  void check_format(const Operand& operand, const TensorDesc& tensor) const {
    const bool is_claimed = std::ranges::any_of(d_.claims, [](const Claim& claim) {
      return claim.text.find("format=") != std::string::npos;
    });
    if (tensor.format == operand.format) return;
    if (operand.format != AICF_FORMAT_STRIDED) {
      decline("needs ", operand.name, " in format ", operand.format);
    }
    if (!is_claimed) decline("does not take ", operand.name, " pre-packed");
  }

  static void check_layout(const Operand& operand, const TensorDesc& tensor) {
    if (operand.has_exact_rank && tensor.ndim != std::ssize(operand.lengths)) {
      decline("needs ", operand.name, " to have ", operand.lengths.size(), " dimensions");
    }
    if (operand.layout == Ordering::kContiguous && tensor.contiguous == 0) {
      decline("needs ", operand.name, " to be contiguous");
    }
    if (tensor.alignment < operand.alignment) {
      decline("needs ", operand.name, " to start at a multiple of ", operand.alignment, " bytes");
    }
    if (operand.layout != Ordering::kRowMajor && operand.layout != Ordering::kColumnMajor) return;
    const int dense = operand.layout == Ordering::kRowMajor ? 1 : 2;
    const char* lines = dense == 1 ? "rows" : "columns";
    if (sdk::broadcast_length(tensor, dense) > 1 && sdk::broadcast_stride(tensor, dense) != 1) {
      decline("needs ", operand.name, " to be ", dense == 1 ? "row" : "column", "-major");
    }
    for (int from_end = 1; from_end <= tensor.ndim; ++from_end) {
      const int64_t bits = 8 * operand.alignment;
      const int64_t stride = sdk::broadcast_stride(tensor, from_end);
      if (from_end != dense && stride % bits * sdk::dtype_bits(tensor.dtype) % bits != 0) {
        decline("needs the ", lines, " of ", operand.name, " to start at multiples of ",
                operand.alignment, " bytes");
      }
    }
  }

  /// An input with fewer lengths than the output broadcasts against it, and so merges nothing: with
  /// "out: T[m, n]", a bias of shape [n, 1] must not pass for "bias: T[n]".
  ///
  /// Plain names get their values here. A formula waits until all operands have given theirs.
  void match_lengths(const Operand& operand, bool with_formulas) {
    const TensorDesc& tensor = *tensor_of(operand);
    const std::vector<int64_t>& shape = views_[position_of(operand)].shape;
    const Operand& last = d_.operands.back();
    const bool broadcasts = !operand.output && last.output && shape.size() < last.lengths.size();
    bool matches =
        !broadcasts || shape[0] == sdk::broadcast_length(tensor, static_cast<int>(shape.size()));
    Names wanted;
    for (size_t i = 0; i < shape.size(); ++i) {
      const Expression& length = operand.lengths[i];
      const bool is_number = length.kind == Expression::Kind::kNumber;
      const bool is_known = is_number || with_formulas || values_.contains(length.text);
      wanted.push_back(is_known && !is_number ? cat(length.text, " = ", value_of(length))
                                              : length.text);
      if (is_known) {
        matches = matches && value_of(length) == shape[i];
      } else if (matches && is_plain_name(length)) {
        values_[length.text] = shape[i];
      }
    }
    if (matches) return;
    decline("needs ", operand.name, " to be [", join(wanted, ", "), "], not [",
            join(sdk::shape_of(tensor), ", "), "]");
  }

  [[nodiscard]] int64_t value_of(const Expression& expression) const {
    const base::Value value =
        expression.evaluate([&](const Expression& name) { return values_.at(name.text); });
    if (!value) decline(expression.text, " overflows or divides by zero");
    return *value;
  }

  [[nodiscard]] int64_t within(std::string_view what, const Expression& expression, int64_t least,
                               int64_t most) const {
    const int64_t value = value_of(expression);
    if (value < least || value > most) {
      decline(what, " ", expression.text, " is ", value, ", and must be from ", least, " to ",
              most);
    }
    return value;
  }

  void bind_launch_shape() {
    constexpr int64_t kMostThreads = 1024;
    for (size_t i = 0; i < d_.grid.size(); ++i) {
      result_.grid[i] = within("the grid's", d_.grid[i], 1, i == 0 ? INT32_MAX : UINT16_MAX);
    }
    int64_t threads = 1;
    for (size_t i = 0; i < d_.block.size(); ++i) {
      const int64_t most = std::min<int64_t>(kMostThreads / threads, i == 2 ? 64 : kMostThreads);
      threads *= result_.block[i] = within("the block's", d_.block[i], 1, most);
    }
    result_.shared_bytes =
        within("shared_memory", d_.shared_memory, 0, call_.device().shared_memory_per_block);
    result_.workspace_bytes = within("workspace", d_.workspace, 0, INT64_MAX);
  }

  [[nodiscard]] sdk::Matrix matrix_of(int operand) const {
    const TensorDesc* tensor = tensor_of(d_.operands[operand]);
    if (tensor == nullptr) return {};
    TensorDesc viewed = *tensor;
    viewed.data = nullptr;
    viewed.ndim = static_cast<int32_t>(views_[operand].shape.size());
    viewed.shape = views_[operand].shape.data();
    viewed.stride = views_[operand].strides.data();
    return sdk::Matrix::of(viewed);
  }

  void note_attributes(BoundArgument& number) const {
    const bool is_float = number.argument->kind >= Kind::kF32;
    const Expression& expression = number.argument->expressions[0];
    Expression::for_each_name(expression, [&](const Expression& name) {
      const auto found = result_.linkage.attributes.find(name.text);
      if (found == result_.linkage.attributes.end()) return;
      if (found->second.type != AICF_ATTR_FLOAT) {
        number.varies = number.varies || found->second.read_at_launch;
      } else if (is_float && &name == &expression) {
        number.real = found->second;
      }
    });
  }

  [[nodiscard]] BoundArgument bound(const Argument& argument) const {
    BoundArgument result{&argument};
    if (argument.kind < Kind::kSpan) note_attributes(result);
    if (result.real || result.varies) return result;
    if (argument.kind == Kind::kI32) {
      result.value = within("the argument", argument.expressions[0], INT32_MIN, INT32_MAX);
    } else if (argument.kind < Kind::kSpan) {
      result.value = value_of(argument.expressions[0]);
    } else if (argument.kind == Kind::kSpan) {
      const TensorDesc* tensor = tensor_of(d_.operands[argument.operand]);
      if (tensor == nullptr) return result;
      result.value = sdk::element_count(*tensor);
      if (tensor->contiguous == 0) result.stride = views_[argument.operand].strides[0];
    } else if (argument.kind >= Kind::kMatrix && argument.kind <= Kind::kTmaStore) {
      result.matrix = matrix_of(argument.operand);
      if (!result.matrix.present()) return result;
      const std::string reason =
          argument.kind == Kind::kTmaLoad ? bind_load(result) : bind_float_matrix(result);
      if (!reason.empty()) decline("cannot pass ", argument.text, ": ", reason);
    }
    return result;
  }

  // Each of these returns why it cannot, or "".

  std::string bind_load(BoundArgument& load) const {
    const auto& lengths = load.argument->expressions;
    const bool by_columns = d_.operands[load.argument->operand].layout == Ordering::kColumnMajor;
    load.tile = {static_cast<int>(within("the tile's", lengths[0], 1, UINT16_MAX)),
                 static_cast<int>(within("the tile's", lengths[1], 1, UINT16_MAX)),
                 sdk::dtype_size(load.matrix.dtype),
                 by_columns ? tile::Order::kColumnMajor : tile::Order::kRowMajor};
    if (call_.device().compute_capability < 90) return "TMA needs sm_90 or later";
    if (load.matrix.dtype != AICF_F32 && load.tile.element_bytes > 2) {
      return "a tile holds f32, or elements of one or two bytes";
    }
    if (load.tile.lines() % 8 != 0 || load.tile.lines() > 256) {
      return "a row-major tile has 8, 16, ... 256 rows, and a column-major tile as many columns";
    }
    return tile::why_no_tma(load.matrix, load.tile.order);
  }

  std::string bind_float_matrix(BoundArgument& bound) const {
    const sdk::Matrix& matrix = bound.matrix;
    if (matrix.dtype != AICF_F32 && !sdk::is_half(matrix.dtype))
      return "it is not f32, f16 or bf16";
    if (std::max({matrix.rows, matrix.columns, matrix.batches}) > tile::kMaxLength) {
      return "it has a length of about 2^31 or more";
    }
    if (bound.argument->kind == Kind::kMatrix) return "";
    if (call_.device().compute_capability < 90) return "TMA needs sm_90 or later";
    bound.value = within("the accumulator's", bound.argument->expressions[0], 32, 256);
    return tile::why_no_tma_store(matrix);
  }

  const Description& d_;
  const sdk::Call& call_;
  Values values_;
  std::vector<View> views_;  // one for each operand
  Binding result_;
};

}  // namespace

int64_t Binding::value_in(const sdk::Call& call, const Argument& argument) const {
  const base::Value value = argument.expressions[0].evaluate([&](const Expression& name) {
    const auto found = linkage.attributes.find(name.text);
    const bool is_integer =
        found != linkage.attributes.end() && found->second.type != AICF_ATTR_FLOAT;
    return is_integer ? found->second.integer(call) : values.at(name.text);
  });
  if (!value || (argument.kind == Kind::kI32 && !std::in_range<int32_t>(*value))) {
    reject("the argument ", argument.text, " overflows or divides by zero");
  }
  return *value;
}

Binding bind(const Description& description, const Configuration& configuration, Linkage linkage,
             const sdk::Call& call) {
  return Binder(description, std::move(linkage), call).bind(configuration);
}

}  // namespace aicf::jit
