#include "ops/problem.hpp"

#include <array>
#include <cmath>
#include <new>
#include <numeric>
#include <random>

#include "formats/op_facts.hpp"
#include "ops/builtin.hpp"

namespace aicf::test {
namespace {

constexpr AicfDevice kCpu{AICF_DEVICE_CPU, 0};
constexpr int64_t kStandsForUnknown = 999;

const AicfOpDesc& op_of(const std::string& line) {
  return builtin_op(line.substr(0, line.find(' ')));
}

formats::BoundProblem bound_of(const std::string& line) {
  const AicfOpDesc& op = op_of(line);
  return formats::bind(formats::parse_sample(op.name, line.substr(line.find(' '))), op);
}

/// An AicfCall for an op's own functions. An input whose dtype is none is absent.
class OpCall {
 public:
  /// The last of the tensors is the output.
  OpCall(std::vector<TensorDesc> tensors, const void* attr)
      : inputs_(std::move(tensors)), output_(inputs_.back()), attr_(attr) {
    inputs_.pop_back();
    output_.data = nullptr;
  }

  template <class Function, class... Arguments>
  void run(const AicfOpDesc& op, Function function, Arguments... arguments) const {
    std::vector<const TensorDesc*> inputs;
    inputs.reserve(inputs_.size());
    for (const TensorDesc& input : inputs_) {
      inputs.push_back(input.dtype == AICF_DTYPE_NONE ? nullptr : &input);
    }
    const TensorDesc* output = &output_;
    std::array<char, 512> message{};
    AicfCall call{};
    call.struct_size = AICF_CALL_SIZE;
    call.num_inputs = static_cast<uint32_t>(inputs.size());
    call.num_outputs = 1;
    call.inputs = inputs.data();
    call.outputs = &output;
    call.attr = attr_;
    call.message = message.data();
    call.message_size = message.size();
    const Status status = function(op.user_data, &call, arguments...);
    if (status != AICF_OK) throw sdk::Error(status, message.data());
  }

 private:
  std::vector<TensorDesc> inputs_;
  TensorDesc output_;
  const void* attr_;
};

void AICF_CALL keep_output(void* self, uint32_t /*output*/, AicfDtype dtype, int32_t ndim,
                           const int64_t* shape) {
  static_cast<Inferred*>(self)->dtype = dtype;
  static_cast<Inferred*>(self)->shape.assign(shape, shape + ndim);
}

std::shared_ptr<std::byte> allocate(uint64_t bytes) {
  static constexpr std::align_val_t kAlignment{AICF_MAX_ALIGNMENT};
  return {static_cast<std::byte*>(operator new(bytes, kAlignment)),
          [](std::byte* memory) { operator delete(memory, kAlignment); }};
}

}  // namespace

const AicfOpDesc& builtin_op(const std::string& name) {
  for (const AicfOpDesc* op : ops::builtin_ops()) {
    if (op->name == name) return *op;
  }
  throw std::invalid_argument("no op is called " + name);
}

double rounded_to(AicfDtype dtype, double value) {
  double storage = 0;
  sdk::store_element(dtype, &storage, 0, value);
  return sdk::load_element(dtype, &storage, 0);
}

bool admits(const sdk::Expected& expected, AicfDtype dtype, double got) {
  if (expected.error_bound == kInf) return true;
  const double low = rounded_to(dtype, expected.value - expected.error_bound);
  const double high = rounded_to(dtype, expected.value + expected.error_bound);
  return std::isnan(got) ? std::isnan(low) || std::isnan(high) : low <= got && got <= high;
}

size_t first_wrong(const std::vector<sdk::Expected>& expected, AicfDtype dtype, const Values& got) {
  size_t index = 0;
  while (index < got.size() && admits(expected[index], dtype, got[index])) ++index;
  return index;
}

Inferred infer(const std::string& line) {
  const AicfOpDesc& op = op_of(line);
  formats::BoundProblem bound = bound_of(line);
  std::vector<TensorDesc> inputs;
  for (auto& input : bound.inputs) {
    inputs.push_back(input ? formats::describe(*input, nullptr, kCpu) : TensorDesc{});
    if (input) std::ranges::replace(input->shape, kStandsForUnknown, AICF_UNKNOWN_LENGTH);
  }
  Inferred inferred{.sizes = std::vector<int64_t>(op.num_sizes)};
  AicfInference result{AICF_INFERENCE_SIZE, &inferred, keep_output, inferred.sizes.data(), 0, 0};
  inputs.emplace_back();
  OpCall(inputs, bound.attributes.data()).run(op, op.infer, &result);
  inferred.flops = result.flops;
  return inferred;
}

TensorDesc Problem::Operand::desc() const {
  return formats::describe(spec, memory.get() + storage.origin, kCpu);
}

void Problem::Operand::set(const Values& values) const {
  const TensorDesc tensor = desc();
  for (int64_t i = 0, count = sdk::element_count(tensor); i < count; ++i) {
    sdk::store(tensor, i, values[i % values.size()]);
  }
}

Problem::Problem(const std::string& line) : line_(line), op_(&op_of(line)), bound_(bound_of(line)) {
  auto specs = bound_.inputs;
  const Inferred inferred = infer(line);
  specs.emplace_back(
      bound_.outputs[0].value_or(formats::dense_spec(inferred.dtype, inferred.shape)));
  specs.back()->name = "out";

  std::mt19937_64 random(line.size());
  for (auto& spec : specs) {
    auto& operand = operands_.emplace_back();
    if (!spec) continue;
    spec->format = AICF_FORMAT_STRIDED;
    const formats::Storage storage = formats::storage_of(*spec);
    const auto source = bound_.source_of(*spec);
    operand = std::make_unique<Operand>(
        Operand{*spec, source ? operands_[*source]->memory : allocate(storage.bytes), storage});
    if (source || spec->name == "out") continue;
    fill(spec->name, [&](int64_t) -> double {
      if (spec->dtype == AICF_BOOL) return random() % 4 != 0;
      if (!sdk::is_float(spec->dtype) && !sdk::is_fp8(spec->dtype)) return random() % 16;
      return static_cast<double>(random() >> 11) * 0x1p-51 - 2;
    });
  }
  fill_by_op(random());
}

void Problem::fill_by_op(uint64_t seed) {
  const auto is_filled = [&](size_t input) {
    return operands_[input] && (op_->operands[input]->flags & AICF_OPERAND_NO_NOISE) != 0;
  };
  std::vector<TensorDesc> so_far = tensors();
  for (size_t input = 0; input + 1 < so_far.size(); ++input) {
    if (is_filled(input)) so_far[input].data = nullptr;
  }
  for (uint32_t input = 0; input + 1 < so_far.size(); ++input) {
    if (!is_filled(input)) continue;
    const Operand& operand = *operands_[input];
    so_far[input] = operand.desc();
    if (operand.spec.values.empty()) {
      OpCall(so_far, attr()).run(*op_, op_->fill, input, seed + input);
    } else {
      operand.set({operand.spec.values.begin(), operand.spec.values.end()});
    }
  }
}

std::vector<TensorDesc> Problem::tensors() const {
  std::vector<TensorDesc> result;
  result.reserve(operands_.size());
  for (const auto& operand : operands_) result.push_back(operand ? operand->desc() : TensorDesc{});
  return result;
}

Problem::Operand Problem::packed(size_t input) const {
  const formats::TensorSpec& spec = *bound_.inputs[input];
  const AicfFormatDesc* format = formats::find_format(*op_, input, spec.format);
  const Operand& own = *operands_[input];
  if (format == nullptr) return {spec, own.memory, own.storage};
  const TensorDesc strided = own.desc();
  const uint64_t bytes = format->size(format->user_data, &strided);
  Operand result{spec, allocate(bytes), {bytes, 0}};
  format->pack(format->user_data, &strided, result.memory.get());
  return result;
}

Problem& Problem::poison_unread() {
  if (op_->poison_unread != nullptr) OpCall(tensors(), attr()).run(*op_, op_->poison_unread);
  return *this;
}

std::pair<double, double> Problem::cost() const {
  std::vector<TensorDesc> stated = tensors();
  for (size_t i = 0; i < stated.size(); ++i) {
    if (operands_[i] && operands_[i]->spec.values.empty()) stated[i].data = nullptr;
  }
  AicfInference result{AICF_INFERENCE_SIZE, nullptr, nullptr, nullptr, 0, 0};
  OpCall(stated, attr()).run(*op_, op_->cost, &result);
  return {result.flops, result.bytes};
}

const Problem::Operand& Problem::operand(const std::string& name) const {
  for (const auto& operand : operands_) {
    if (operand && operand->spec.name == name) return *operand;
  }
  throw std::invalid_argument("no operand is called " + name);
}

Problem& Problem::set(const std::string& name, const Values& values) {
  operand(name).set(values);
  return *this;
}

Problem& Problem::fill(const std::string& name, const std::function<double(int64_t)>& value_at) {
  Values values(sdk::element_count(operand(name).desc()));
  for (size_t i = 0; i < values.size(); ++i) values[i] = value_at(static_cast<int64_t>(i));
  return set(name, values);
}

Values Problem::get(const std::string& name) const {
  const TensorDesc tensor = operand(name).desc();
  Values values(sdk::element_count(tensor));
  for (size_t i = 0; i < values.size(); ++i) values[i] = sdk::load(tensor, static_cast<int64_t>(i));
  return values;
}

std::vector<sdk::Expected> Problem::expected(AicfPrecision precision) const {
  std::vector<int64_t> indices(sdk::element_count(operands_.back()->desc()));
  std::iota(indices.begin(), indices.end(), 0);
  Values values(indices.size());
  Values bounds(indices.size(), -1);
  const AicfReferenceQuery query{AICF_REFERENCE_QUERY_SIZE,
                                 op_->num_operands - 1,
                                 indices.size(),
                                 indices.data(),
                                 values.data(),
                                 bounds.data(),
                                 precision};
  OpCall(tensors(), attr()).run(*op_, op_->reference, &query);

  std::vector<sdk::Expected> result(indices.size());
  for (size_t i = 0; i < result.size(); ++i) result[i] = {values[i], bounds[i]};
  return result;
}

}  // namespace aicf::test
