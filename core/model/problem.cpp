#include "core/model/problem.hpp"

#include <aicf/base/error.hpp>
#include <aicf/base/tensor.hpp>
#include <aicf/base/text.hpp>
#include <algorithm>

#include "core/model/inference.hpp"
#include "core/model/overlap.hpp"
#include "core/model/request.hpp"
#include "core/model/stated_values.hpp"

namespace aicf::core {
namespace {

using formats::TensorSpec;

bool is_in_host_memory(const AicfOperandDesc& operand) {
  return (operand.flags & AICF_OPERAND_HOST) != 0;
}

/// Enough of a descriptor for questions about layout, even of a spec that overflows.
TensorDesc layout_of(const TensorSpec& spec) {
  TensorDesc tensor{};
  tensor.dtype = spec.dtype;
  tensor.shape = spec.shape.data();
  tensor.stride = spec.strides.data();
  tensor.ndim = static_cast<int32_t>(spec.shape.size());
  tensor.format = spec.format;
  return tensor;
}

void check_layout(const Op& op, const char* name, const TensorDesc& tensor) {
  check_dtype_and_shape(op, name, tensor);
  if (extent_of(tensor)) return;
  refuse(op, std::string("the size of ") + name + ", " +
                 describe_tensor(tensor.dtype, base::shape_of(tensor)) + ", overflows");
}

/// The bytes of its distinct elements: what is broadcast is read once.
double bytes_of(const TensorSpec& spec) {
  double bytes = base::dtype_bits(spec.dtype) / 8.0;
  for (size_t i = 0; i < spec.shape.size(); ++i) {
    if (spec.strides[i] != 0 || spec.shape[i] == 0) bytes *= static_cast<double>(spec.shape[i]);
  }
  return bytes;
}

std::string device_name(AicfDevice device) {
  if (device.kind == AICF_DEVICE_CPU && device.index == 0) return "cpu";
  if (device.kind == AICF_DEVICE_CUDA) return "cuda:" + std::to_string(device.index);
  return "an unknown device";
}

const Device& device_of(const RequestView& request) {
  const Op& op = request.op();
  std::optional<size_t> first;
  for (size_t slot = 0; slot < request.tensors().size(); ++slot) {
    if (request.tensors()[slot] == nullptr) continue;
    const AicfDevice device = request.tensors()[slot]->device;
    const auto place = [&] { return op.operand(slot).name + (" is on " + device_name(device)); };
    if (is_in_host_memory(op.operand(slot))) {
      if (device.kind != AICF_DEVICE_CPU) refuse(op, place() + ", but must be in host memory");
      continue;
    }
    if (!first) first = slot;
    const AicfDevice expected = request.tensors()[*first]->device;
    if (device.kind != expected.kind || device.index != expected.index) {
      refuse(op, place() + ", but " + op.operand(*first).name + " is on " + device_name(expected));
    }
  }
  return first ? Device::of(request.tensors()[*first]->device) : Device::cpu();
}

TensorSpec spec_of_live(const Op& op, const char* name, TensorDesc tensor) {
  check_layout(op, name, tensor);
  tensor.alignment = alignment_of(tensor.data);
  if (extent_of(tensor)->empty()) tensor.alignment = AICF_MAX_ALIGNMENT;
  if (static_cast<int>(tensor.alignment) < base::dtype_size(tensor.dtype)) {
    refuse(op, std::string("the address of ") + name + " is not a multiple of " +
                   std::to_string(base::dtype_size(tensor.dtype)) + ", the size of its elements");
  }
  TensorSpec spec = formats::spec_of(tensor);
  spec.name = name;
  return spec;
}

/// Without an offset that leaves it aligned to 16 bytes, which an allocator gives by chance.
std::string telling_layout(TensorSpec spec) {
  if (spec.offset % 128 * base::dtype_bits(spec.dtype) % 128 == 0) spec.offset = 0;
  return formats::layout_suffix(spec);
}

}  // namespace

Problem::Problem(std::shared_ptr<const Op> op, formats::BoundProblem bound, const Device& device)
    : op_(std::move(op)), bound_(std::move(bound)), device_(&device) {
  bound_.inputs.resize(op_->inputs().size());
  bound_.outputs.resize(op_->outputs().size());
  if (attr() == nullptr) bound_.attributes = formats::Attributes(op_->descriptor());
  for (size_t slot = 0; slot < op_->operand_count(); ++slot) {
    if (const auto& spec = operand(slot)) {
      check_layout(*op_, op_->operand(slot).name, layout_of(*spec));
      if (spec->format != AICF_FORMAT_STRIDED) packed_size(*op_, slot, layout_of(*spec));
      if (!spec->values.empty() && slot >= inputs().size())
        refuse(*op_, "an output has no values to state");
      if (!spec->values.empty() && !stated_) stated_ = std::make_shared<StatedValues>(*op_, bound_);
    }
  }
  infer_outputs();
  count_cost();
  check_writes();
  find_aliases();
}

Problem Problem::of(std::shared_ptr<const Op> op, const AicfRequest& request) {
  const RequestView view(*op, request);
  formats::BoundProblem bound;
  for (size_t slot = 0; slot < op->operand_count(); ++slot) {
    const TensorDesc* tensor = view.tensors()[slot];
    const char* name = op->operand(slot).name;
    const bool is_input = slot < op->inputs().size();
    auto& spec = (is_input ? bound.inputs : bound.outputs).emplace_back();
    if (tensor != nullptr) spec = spec_of_live(*op, name, *tensor);
    if (!spec && !is_input) refuse(*op, std::string("output ") + name + " is missing");
  }
  for (size_t slot = 0; slot < bound.inputs.size(); ++slot) {
    const int aliased = bound.inputs[slot] ? view.aliased_output(slot) : -1;
    if (aliased < 0) continue;
    TensorSpec& output = *bound.outputs[static_cast<size_t>(aliased)];
    if (output.same_as.empty()) {
      output.same_as = bound.inputs[slot]->name;
    } else {
      bound.inputs[slot]->same_as = output.same_as;
    }
  }
  bound.attributes = attributes_of(view);
  const Device& device = device_of(view);
  return {std::move(op), std::move(bound), device};
}

void Problem::infer_outputs() {
  Inference inferred = infer(*op_, CallFrame(*op_, bound_, *device_).call());
  for (size_t slot = 0; slot < bound_.outputs.size(); ++slot) {
    const auto& [dtype, shape] = inferred.outputs[slot];
    const char* name = op_->outputs()[slot]->name;
    auto& output = bound_.outputs[slot];
    if (!output) {
      const TensorSpec broadcast{
          .dtype = dtype, .shape = shape, .strides = std::vector<int64_t>(shape.size())};
      check_layout(*op_, name, layout_of(broadcast));  // before its strides are multiplied out
      output = formats::dense_spec(dtype, shape);
      output->name = name;
      check_layout(*op_, name, layout_of(*output));
    } else if (output->dtype != dtype || output->shape != shape) {
      throw base::Error(AICF_INVALID_ARGUMENT,
                        describe() + " gives " + describe_tensor(dtype, shape) + ", but " + name +
                            " is " + describe_tensor(output->dtype, output->shape));
    }
  }
  sizes_ = std::move(inferred.sizes);
  flops_ = inferred.flops;
  bytes_ = inferred.bytes;
}

std::span<const TensorDesc* const> Problem::stated_inputs() const {
  return stated_ ? stated_->inputs() : std::span<const TensorDesc* const>();
}

void Problem::count_cost() {
  if (const AicfOpDesc& op = op_->descriptor(); op.cost != nullptr) {
    CallFrame frame(*op_, bound_, *device_);
    for (size_t slot = 0; slot < stated_inputs().size(); ++slot) {
      if (stated_inputs()[slot] != nullptr) frame.input(slot) = *stated_inputs()[slot];
    }
    const auto ignore_output = [](void*, uint32_t, AicfDtype, int32_t, const int64_t*) {};
    AicfInference cost{AICF_INFERENCE_SIZE, nullptr, ignore_output, sizes_.data(), flops_, bytes_};
    if (op.cost(op.user_data, &frame.call(), &cost) != AICF_OK) refuse(*op_, frame.take_message());
    flops_ = cost.flops;
    bytes_ = cost.bytes;
  }
  if (bytes_ != 0) return;
  for (size_t slot = 0; slot < op_->operand_count(); ++slot) {
    const int passes = op_->operand(slot).role == AICF_ROLE_IN_OUT ? 2 : 1;
    if (operand(slot)) bytes_ += passes * bytes_of(*operand(slot));
  }
}

void Problem::check_writes() {
  for (size_t slot = 0; slot < op_->operand_count(); ++slot) {
    if (op_->operand(slot).role == AICF_ROLE_IN || !operand(slot)) continue;
    const TensorDesc tensor = layout_of(*operand(slot));
    if (base::element_count(tensor) != 0) empty_ = false;
    if (overlaps_itself(tensor)) {
      refuse(*op_, op_->operand(slot).name + (" is written, but overlaps itself: " +
                                              formats::to_string(formats::spec_of(tensor))));
    }
  }
}

size_t Problem::memory_of(size_t slot) const {
  return operand(slot)->same_as.empty() ? slot : bound_.source_of(*operand(slot)).value_or(slot);
}

void Problem::find_aliases() {
  const size_t input_count = inputs().size();
  for (size_t written = 0; written < op_->operand_count(); ++written) {
    if (op_->operand(written).role == AICF_ROLE_IN || !operand(written)) continue;
    for (size_t other = 0; other < op_->operand_count(); ++other) {
      if (other == written || !operand(other) || memory_of(other) != memory_of(written)) continue;
      const AicfOperandDesc& shared = op_->operand(other);
      if (written < input_count || shared.role != AICF_ROLE_IN ||
          (shared.flags & AICF_OPERAND_MAY_ALIAS) == 0) {
        refuse(*op_, std::string(op_->operand(written).name) + " is the same memory as " +
                         shared.name + ", which this op cannot overwrite");
      }
      aliased_inputs_ |= uint64_t{1} << other;
    }
  }
}

formats::ProblemSpec Problem::spec() const { return formats::unbind(bound_, op_->descriptor()); }

std::string Problem::describe() const {
  std::string text;
  const auto add = [&](const std::string& word) { text += (text.empty() ? "" : ", ") + word; };
  for (size_t slot = 0; slot < inputs().size(); ++slot) {
    if (!inputs()[slot]) continue;
    const AicfOperandDesc& input = *op_->inputs()[slot];
    const bool named = (input.flags & AICF_OPERAND_OPTIONAL) != 0;
    add((named ? std::string(input.name) + "=" : "") +
        describe_tensor(inputs()[slot]->dtype, inputs()[slot]->shape) +
        telling_layout(*inputs()[slot]));
  }
  for (size_t slot = 0; slot < outputs().size(); ++slot) {
    const auto& output = outputs()[slot];
    if (!output) continue;
    const std::string name = std::string(op_->outputs()[slot]->name) + "=";
    if (!output->same_as.empty()) {
      add(name + "@" + output->same_as);
    } else if (const std::string layout = telling_layout(*output); !layout.empty()) {
      add(base::cat(name, describe_tensor(output->dtype, output->shape), layout));
    }
  }
  for (const auto& [name, value] : formats::attribute_texts(op_->descriptor(), attr())) {
    add(std::string(name).append("=").append(value));
  }
  return op_->name() + "(" + text + ")";
}

CallFrame::CallFrame(const Problem& problem)
    : CallFrame(problem.op(), problem.bound(), problem.device()) {
  call_.aliased_inputs = problem.aliased_inputs();
}

CallFrame::CallFrame(const Op& op, const formats::BoundProblem& bound, const Device& device)
    : op_(&op), tensors_(op.operand_count()), pointers_(op.operand_count()), call_{} {
  const size_t input_count = op.inputs().size();
  for (size_t slot = 0; slot < tensors_.size(); ++slot) {
    const auto& spec = slot < input_count ? bound.inputs[slot] : bound.outputs[slot - input_count];
    if (!spec) continue;
    const Device& place = is_in_host_memory(op.operand(slot)) ? Device::cpu() : device;
    tensors_[slot] = formats::describe(*spec, nullptr, place.id());
    pointers_[slot] = &tensors_[slot];
  }
  message_[0] = '\0';
  call_.struct_size = AICF_CALL_SIZE;
  call_.num_inputs = static_cast<uint32_t>(input_count);
  call_.num_outputs = static_cast<uint32_t>(op.outputs().size());
  call_.inputs = pointers_.data();
  call_.outputs = pointers_.data() + input_count;
  call_.attr = bound.attributes.data();
  call_.device = &device.info();
  call_.message = message_.data();
  call_.message_size = message_.size();
  call_.op = &op.descriptor();
}

AicfRequest CallFrame::request() const {
  return {AICF_REQUEST_SIZE, op_->name().c_str(),  call_.inputs, call_.outputs,
          call_.num_inputs,  call_.num_outputs,    call_.attr,   call_.stream,
          nullptr,           call_.constant_inputs};
}

std::string CallFrame::take_message() {
  message_.back() = '\0';
  std::string text = message_.data();
  message_[0] = '\0';
  return text;
}

}  // namespace aicf::core
