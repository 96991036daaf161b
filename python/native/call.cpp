#include "python/native/call.hpp"

#include <algorithm>
#include <memory_resource>
#include <optional>
#include <utility>

#include "python/native/output_memo.hpp"
#include "python/native/packing.hpp"

namespace aicf::python {
namespace {

/// Whose stream and allocator a call uses: those of its first array that is on the op's device.
struct Home {
  const Framework* framework = nullptr;
  AicfDevice device{};
  bool deterministic = false;  // as any array's framework asks
};

enum class Use { kRun, kDescribe };

bool is_written(const Op::Operand& operand) { return operand.role != AICF_ROLE_IN; }

/// Where the op has 4 bits. An output's turn comes after that of every input.
void take_bytes_as_pairs(Request& request, size_t slot) {
  const size_t first_output = request.op().inputs.size();
  const AicfDtype dtype = slot < first_output
                              ? request.op().pairs_in_bytes(slot)
                              : (*output_layouts(request))[slot - first_output].element;
  if (base::dtype_bits(dtype) != 4) return;
  view_as_pairs(*request.array(slot), dtype, request.op().name_of(slot));
}

Home view_given_arrays(Request& request, Use use) {
  Home home;
  const Framework* asked = nullptr;
  Mode mode;
  for (size_t slot = 0; slot < request.op().operand_count(); ++slot) {
    const nb::handle argument = request.arguments().operand(slot);
    if (!argument) continue;
    const Op::Operand& operand = request.op().operand(slot);
    const OperandName name = request.op().name_of(slot);
    const bool packed = is_packed(argument);
    const nb::object given = packed ? nb::getattr(argument, "data") : nb::borrow(argument);
    const Framework& framework = Framework::of(given, name);
    Array& array = request.view(slot, framework, given);
    if (std::exchange(asked, &framework) != &framework) mode = framework.mode();
    home.deterministic |= mode.deterministic;
    if (use == Use::kRun || (operand.flags & AICF_OPERAND_INDEX) != 0) {
      framework.require_plain(given, array.tensor.data, mode, name);
    }
    if (packed) {
      array.tensor = view_as_packed(request.context(), request.op(), slot, argument, array.tensor,
                                    request.memory());
    } else if (array.tensor.dtype == AICF_U8) {
      take_bytes_as_pairs(request, slot);
    }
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
  raise(PyExc_TypeError, request.op().name + ": no array says where it runs; give it `out`");
}

/// Returns what the call returns.
nb::object make_missing_outputs(Request& request, const Home& home) {
  const size_t first = request.op().inputs.size();
  const size_t count = request.op().outputs.size();
  Layouts layouts;
  const auto output = [&](size_t i) {
    if (const nb::handle given = request.arguments().operand(first + i)) return nb::borrow(given);
    if (layouts == nullptr) layouts = output_layouts(request);
    nb::object array = home.framework->empty((*layouts)[i], home.device);
    if (request.view(first + i, *home.framework, array).tensor.dtype == AICF_U8) {
      take_bytes_as_pairs(request, first + i);
    }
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
    Framework::of(given, request.op().name_of(slot)).mark_written(given);
  }
}

/// Releases the GIL for a launch on this thread, and keeps its workspace until it has been
/// enqueued.
class Launch {
 public:
  explicit Launch(const Home& home) : home_(home) {}

  void run(const Context& context, const AicfRequest& request) {
    const Status status = aicf_run_borrowing(context.handle(), &request, lend, this);
    if (failure_) std::rethrow_exception(failure_);
    check(status);
  }

 private:
  static Status AICF_CALL lend(void* self, uint64_t size, const uint64_t* capture_id,
                               void** memory) {
    Launch& launch = *static_cast<Launch*>(self);
    try {
      *memory = launch.allocate(size, capture_id);
      return AICF_OK;
    } catch (const std::exception&) {
      launch.failure_ = std::current_exception();
      return AICF_ERROR;
    }
  }

  void* allocate(uint64_t size, const uint64_t* capture_id) {
    const GilRelease::Pause pause(release_);
    if (capture_id != nullptr &&
        !home_.framework->graph_owns_allocations(home_.device, *capture_id)) {
      return nullptr;
    }
    constexpr uintptr_t kSlack = AICF_MAX_ALIGNMENT - 1;
    const std::array length{static_cast<int64_t>(size + kSlack)};
    workspace_ = home_.framework->empty({AICF_U8, length}, home_.device);
    std::pmr::monotonic_buffer_resource memory;
    void* data = home_.framework->view(workspace_, {"aicf", "the workspace"}, memory).tensor.data;
    return reinterpret_cast<void*>((reinterpret_cast<uintptr_t>(data) + kSlack) & ~kSlack);
  }

  Home home_;
  std::exception_ptr failure_;
  nb::object workspace_;
  GilRelease release_;  // last, so that the GIL is back before the workspace goes
};

void launch(Runtime& runtime, Request& request, const Home& home) {
  const SharedContext strict = home.deterministic ? runtime.deterministic_context() : nullptr;
  request.get().stream = home.framework->current_stream(home.device);
  Launch(home).run(strict != nullptr ? *strict : request.context(), request.get());
  mark_written_arrays(request);
  if (runtime.observer != nullptr) runtime.observer(request.context(), request.get());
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

nb::object run(Runtime& runtime, RawArguments raw) {
  Request request(runtime, raw);
  const Home home = view_given_arrays(request, Use::kRun);
  nb::object result = make_missing_outputs(request, home);
  launch(runtime, request, home);
  return result;
}

nb::object run_linear(Runtime& runtime, RawArguments raw) {
  Request request(runtime, raw);
  if (request.op().name != "gemm") raise(PyExc_TypeError, "a linear layer is a gemm");
  const Home home = view_given_arrays(request, Use::kRun);
  TensorDesc& b = request.array(1)->tensor;
  const Array* bias = request.array(3);
  if (b.ndim != 2 || (bias != nullptr && bias->tensor.ndim != 1)) {
    raise(PyExc_ValueError, "a linear layer's weight is a matrix, and its bias a vector");
  }
  const Matrix transposed{b.shape[1], b.shape[0], b.stride[1], b.stride[0]};
  view_as(b, transposed);
  nb::object result = make_missing_outputs(request, home);

  TensorDesc& a = request.array(0)->tensor;
  Array* c = request.array(2);
  TensorDesc& out = request.array(request.op().inputs.size())->tensor;
  const auto shape_of = [](const TensorDesc& x) { return std::span(x.shape, x.ndim); };
  const bool c_is_whole = c != nullptr && std::ranges::equal(shape_of(c->tensor), shape_of(out));
  const auto a_rows = as_rows(a);
  const auto c_rows = c_is_whole ? as_rows(c->tensor) : std::nullopt;
  const auto out_rows = out.ndim == a.ndim ? as_rows(out) : std::nullopt;
  if (a_rows && out_rows && (c == nullptr || c_rows)) {
    view_as(a, *a_rows);
    view_as(out, *out_rows);
    if (c_rows) view_as(c->tensor, *c_rows);
  }
  launch(runtime, request, home);
  return result;
}

void view_without_running(Request& request) {
  const Home home = view_given_arrays(request, Use::kDescribe);
  request.get().stream = home.framework->current_stream(home.device);
  size_t slot = request.op().inputs.size();
  for (const auto& [dtype, shape] : request.infer()) {
    if (!request.arguments().operand(slot)) {
      request.set(slot, dense_array(dtype, shape, home.device, request.memory()));
    }
    ++slot;
  }
}

void view_types(Request& request) {
  for (size_t slot = 0; slot < request.op().inputs.size(); ++slot) {
    const nb::handle given = request.arguments().operand(slot);
    if (!given) continue;
    const Array& array =
        request.set(slot, type_of(given, request.op().name_of(slot), request.memory()));
    if (array.tensor.dtype == AICF_U8) take_bytes_as_pairs(request, slot);
  }
}

nb::object infer(Runtime& runtime, RawArguments raw) {
  Request request(runtime, raw);
  view_types(request);
  nb::list outputs;
  for (const auto& [dtype, shape] : request.infer()) {
    nb::list lengths;
    for (const int64_t length : array_shape(dtype, shape)) {
      length == AICF_UNKNOWN_LENGTH ? lengths.append(nb::none()) : lengths.append(length);
    }
    outputs.append(nb::make_tuple(array_dtype(dtype), tuple_of(lengths)));
  }
  return outputs;
}

}  // namespace aicf::python
