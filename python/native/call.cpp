#include "python/native/call.hpp"

#include <algorithm>
#include <memory_resource>
#include <optional>
#include <utility>

#include "core/dispatch/dispatcher.hpp"
#include "core/model/inference.hpp"
#include "core/store/recorder.hpp"
#include "python/native/output_memo.hpp"

namespace aicf::python {
namespace {

/// An AicfRequest and all that it points to.
class Request {
 public:
  Request(const core::Context& context, RawArguments raw)
      : arguments_(*context.registry(), raw),
        arrays_(op().operand_count(), &memory_),
        tensors_(op().operand_count(), &memory_),
        request_{.struct_size = AICF_REQUEST_SIZE,
                 .op = op().name().c_str(),
                 .inputs = tensors_.data(),
                 .outputs = tensors_.data() + op().inputs().size(),
                 .num_inputs = static_cast<uint32_t>(op().inputs().size()),
                 .num_outputs = static_cast<uint32_t>(op().outputs().size()),
                 .attr = arguments_.attr(),
                 .stream = nullptr,
                 .variant = arguments_.variant(),
                 .constant_inputs = 0} {}

  [[nodiscard]] const core::Op& op() const { return *arguments_.op(); }
  [[nodiscard]] const Arguments& arguments() const { return arguments_; }
  [[nodiscard]] std::pmr::memory_resource& memory() { return memory_; }
  [[nodiscard]] AicfRequest& get() { return request_; }

  const Array& set(size_t slot, Array array) {
    arrays_[slot] = std::move(array);
    tensors_[slot] = &arrays_[slot].tensor;
    return arrays_[slot];
  }
  const Array& view(size_t slot, const Framework& framework, nb::handle array) {
    return set(slot, framework.view(array, arguments_.name_of(slot), memory_));
  }

  /// Null if it is absent.
  [[nodiscard]] TensorDesc* tensor(size_t slot) {
    return tensors_[slot] != nullptr ? &arrays_[slot].tensor : nullptr;
  }

  [[nodiscard]] core::Inference infer() const {
    return core::infer(core::RequestView(op(), request_, core::RequestView::Outputs::kIgnored));
  }
  [[nodiscard]] core::Problem problem() const {
    return core::Problem::of(arguments_.op(), request_);
  }

 private:
  std::array<std::byte, 2048> stack_;
  std::pmr::monotonic_buffer_resource memory_{stack_.data(), stack_.size()};
  Arguments arguments_;
  std::pmr::vector<Array> arrays_;
  std::pmr::vector<const TensorDesc*> tensors_;
  AicfRequest request_;
};

/// Whose stream and allocator a call uses: those of its first array that is on the op's device.
struct Home {
  const Framework* framework = nullptr;
  AicfDevice device{};
  bool deterministic = false;  // as any array's framework asks
};

enum class Use { kRun, kDescribe };

bool is_written(const AicfOperandDesc& operand) { return operand.role != AICF_ROLE_IN; }

Home view_given_arrays(Request& request, Use use) {
  Home home;
  const Framework* asked = nullptr;
  Mode mode;
  for (size_t slot = 0; slot < request.op().operand_count(); ++slot) {
    const nb::handle given = request.arguments().operand(slot);
    if (!given) continue;
    const AicfOperandDesc& operand = request.op().operand(slot);
    const OperandName name = request.arguments().name_of(slot);
    const Framework& framework = Framework::of(given, name);
    const Array& array = request.view(slot, framework, given);
    if (std::exchange(asked, &framework) != &framework) mode = framework.mode();
    home.deterministic |= mode.deterministic;
    if (use == Use::kRun) framework.require_plain(given, array.tensor.data, mode, name);
    if (array.read_only && is_written(operand)) {
      raise(PyExc_ValueError, name.text() + " is read-only");
    }
    if ((operand.flags & AICF_OPERAND_HOST) != 0) continue;
    if (home.framework == nullptr) home = {&framework, array.tensor.device, home.deterministic};
    if (home.framework != &framework && home.device.kind == AICF_DEVICE_CUDA &&
        array.tensor.device.kind == AICF_DEVICE_CUDA) {
      raise(PyExc_TypeError, name.text() + " is from " + framework.name() +
                                 ", but the call is on " + home.framework->name() +
                                 "'s stream; convert it with from_dlpack");
    }
  }
  if (home.framework != nullptr) return home;
  raise(PyExc_TypeError, request.op().name() + ": no array says where it runs; give it `out`");
}

/// Returns what the call returns.
nb::object make_missing_outputs(Request& request, const Home& home) {
  const size_t first = request.op().inputs().size();
  const size_t count = request.op().outputs().size();
  Layouts layouts;
  const auto output = [&](size_t i) {
    if (const nb::handle given = request.arguments().operand(first + i)) return nb::borrow(given);
    if (layouts == nullptr) {
      layouts = output_layouts(request.arguments().op(), request.get(), request.memory());
    }
    nb::object array = home.framework->empty((*layouts)[i], home.device);
    request.view(first + i, *home.framework, array);
    return array;
  };
  if (count == 0) return nb::none();
  if (count == 1) return output(0);
  nb::list outputs;
  for (size_t i = 0; i < count; ++i) outputs.append(output(i));
  return tuple_of(outputs);
}

void mark_written_arrays(const Request& request) {
  for (size_t slot = 0; slot < request.op().operand_count(); ++slot) {
    const nb::handle given = request.arguments().operand(slot);
    if (!given || !is_written(request.op().operand(slot))) continue;
    Framework::of(given, request.arguments().name_of(slot)).mark_written(given);
  }
}

/// Releases the GIL for a launch on this thread, and keeps its workspace until it has been
/// enqueued.
class Launch {
 public:
  explicit Launch(const Home& home) : home_(home), outer_(std::exchange(current_, this)) {}
  ~Launch() { current_ = outer_; }
  Launch(const Launch&) = delete;
  Launch& operator=(const Launch&) = delete;

  static void* lend_workspace(uint64_t size, std::optional<uint64_t> capture_id) {
    return current_ != nullptr ? current_->allocate(size, capture_id) : nullptr;
  }

 private:
  void* allocate(uint64_t size, std::optional<uint64_t> capture_id) {
    const GilRelease::Pause pause(release_);
    if (capture_id && !home_.framework->graph_owns_allocations(home_.device, *capture_id)) {
      return nullptr;
    }
    constexpr uintptr_t kSlack = AICF_MAX_ALIGNMENT - 1;
    const std::array length{static_cast<int64_t>(size + kSlack)};
    workspace_ = home_.framework->empty({AICF_U8, length}, home_.device);
    std::pmr::monotonic_buffer_resource memory;
    void* data = home_.framework->view(workspace_, {"aicf", "the workspace"}, memory).tensor.data;
    return reinterpret_cast<void*>((reinterpret_cast<uintptr_t>(data) + kSlack) & ~kSlack);
  }

  static inline thread_local Launch* current_ = nullptr;
  Home home_;
  Launch* outer_;
  nb::object workspace_;
  GilRelease release_;  // last, so that the GIL is back before the workspace goes
};

void record(const core::Problem& problem, nb::handle recordings) {
  if (problem.is_empty()) return;
  const nb::object text = str_of(to_string(core::Recorder::spec_to_record(problem)));
  for (const nb::handle recording : recordings) recording[text] = nb::none();
}

void launch(Runtime& runtime, const core::Context& context, Request& request, const Home& home) {
  const SharedContext strict = home.deterministic ? runtime.deterministic_context() : nullptr;
  request.get().stream = home.framework->current_stream(home.device);
  {
    const Launch launch(home);
    (strict != nullptr ? *strict : context).run(request.get());
  }
  mark_written_arrays(request);
  const nb::handle recordings = runtime.recordings();
  if (PyList_GET_SIZE(recordings.ptr()) != 0) record(request.problem(), recordings);
}

using Matrix = std::array<int64_t, 4>;  // a shape and its strides

void view_as(TensorDesc& tensor, const Matrix& matrix) {
  tensor.ndim = 2;
  tensor.shape = matrix.data();
  tensor.stride = matrix.data() + 2;
}

/// With all dimensions but the last as rows, if one stride can step through those.
std::optional<Matrix> as_rows(const TensorDesc& tensor) {
  const int last = tensor.ndim - 1;
  int64_t rows = 1;
  int64_t stride = tensor.shape[last] * tensor.stride[last];
  for (int i = last; i-- != 0;) {
    if (tensor.shape[i] == 1) continue;
    if (rows == 1) stride = tensor.stride[i];
    if (tensor.stride[i] != rows * stride) return std::nullopt;
    rows *= tensor.shape[i];
  }
  return Matrix{rows, tensor.shape[last], stride, tensor.stride[last]};
}

}  // namespace

void lend_workspace_to(const core::Context& context) {
  context.dispatcher().borrow_workspace_from(Launch::lend_workspace);
}

nb::object run(Runtime& runtime, RawArguments raw) {
  const SharedContext context = runtime.context();
  Request request(*context, raw);
  const Home home = view_given_arrays(request, Use::kRun);
  nb::object result = make_missing_outputs(request, home);
  launch(runtime, *context, request, home);
  return result;
}

nb::object run_linear(Runtime& runtime, RawArguments raw) {
  const SharedContext context = runtime.context();
  Request request(*context, raw);
  if (request.op().name() != "gemm") raise(PyExc_TypeError, "a linear layer is a gemm");
  const Home home = view_given_arrays(request, Use::kRun);
  TensorDesc& b = *request.tensor(1);
  const TensorDesc* bias = request.tensor(3);
  if (b.ndim != 2 || (bias != nullptr && bias->ndim != 1)) {
    raise(PyExc_ValueError, "a linear layer's weight is a matrix, and its bias a vector");
  }
  const Matrix transposed{b.shape[1], b.shape[0], b.stride[1], b.stride[0]};
  view_as(b, transposed);
  nb::object result = make_missing_outputs(request, home);

  TensorDesc& a = *request.tensor(0);
  TensorDesc* c = request.tensor(2);
  TensorDesc& out = *request.tensor(request.op().inputs().size());
  const auto shape_of = [](const TensorDesc& x) { return std::span(x.shape, x.ndim); };
  const bool c_is_whole = c != nullptr && std::ranges::equal(shape_of(*c), shape_of(out));
  const auto a_rows = as_rows(a);
  const auto c_rows = c_is_whole ? as_rows(*c) : std::nullopt;
  const auto out_rows = out.ndim == a.ndim ? as_rows(out) : std::nullopt;
  if (a_rows && out_rows && (c == nullptr || c_rows)) {
    view_as(a, *a_rows);
    view_as(out, *out_rows);
    if (c_rows) view_as(*c, *c_rows);
  }
  launch(runtime, *context, request, home);
  return result;
}

nb::object describe(Runtime& runtime, RawArguments raw) {
  const SharedContext context = runtime.context();
  Request request(*context, raw);
  const Home home = view_given_arrays(request, Use::kDescribe);
  std::vector<formats::TensorSpec> outputs;
  for (const auto& [dtype, shape] : request.infer().outputs) {
    outputs.push_back(formats::dense_spec(dtype, shape));
  }
  for (size_t i = 0; i < outputs.size(); ++i) {
    const size_t slot = request.op().inputs().size() + i;
    if (request.arguments().operand(slot)) continue;
    request.set(slot, {formats::describe(outputs[i], nullptr, home.device)});
  }
  const core::Problem problem = request.problem();
  return nb::make_tuple(str_of(to_string(problem.spec())), str_of(problem.device().name()));
}

nb::object infer(Runtime& runtime, RawArguments raw) {
  const SharedContext context = runtime.context();
  Request request(*context, raw);
  for (size_t slot = 0; slot < request.op().inputs().size(); ++slot) {
    const nb::handle given = request.arguments().operand(slot);
    if (!given) continue;
    request.set(slot, type_of(given, request.arguments().name_of(slot), request.memory()));
  }
  nb::list outputs;
  for (const auto& [dtype, shape] : request.infer().outputs) {
    nb::list lengths;
    for (const int64_t length : shape) {
      length == AICF_UNKNOWN_LENGTH ? lengths.append(nb::none()) : lengths.append(length);
    }
    outputs.append(nb::make_tuple(name_of(dtype), tuple_of(lengths)));
  }
  return outputs;
}

}  // namespace aicf::python
