#include "python/native/framework.hpp"

#include <aicf/base/shape.hpp>
#include <aicf/base/text.hpp>
#include <algorithm>
#include <bit>
#include <list>
#include <unordered_map>
#include <vector>

namespace aicf::python {
namespace {

struct Adapters {
  nb::object module = nb::module_::import_("aicf._arrays");
  nb::object dtype_name = module.attr("dtype_name");
  nb::object packed_type = module.attr("Packed");
  std::vector<nb::object> dtype_names{};
  std::list<Framework> frameworks{};
  /// Of array types and of adapters, each of which it keeps alive.
  std::unordered_map<PyObject*, const Framework*> framework_by_object{};
};

Adapters* adapters = nullptr;  // never destroyed, since the interpreter ends first

AicfDtype dtype_from(nb::dlpack::dtype dtype) {
  using Code = nb::dlpack::dtype_code;
  struct Row {
    Code code;
    AicfDtype dtype;
  };
  static constexpr Row kRows[] = {{Code::Bfloat, AICF_BF16},
                                  {Code::Float, AICF_F32},
                                  {Code::Float, AICF_F16},
                                  {Code::Float, AICF_F64},
                                  {Code::Float8_E4M3FN, AICF_F8E4M3},
                                  {Code::Float8_E5M2, AICF_F8E5M2},
                                  {Code::Int, AICF_I64},
                                  {Code::Int, AICF_I32},
                                  {Code::Int, AICF_I16},
                                  {Code::Int, AICF_I8},
                                  {Code::UInt, AICF_U64},
                                  {Code::UInt, AICF_U32},
                                  {Code::UInt, AICF_U16},
                                  {Code::UInt, AICF_U8},
                                  {Code::Bool, AICF_BOOL}};
  for (const Row& row : kRows) {
    if (Code{dtype.code} == row.code && dtype.bits == base::dtype_bits(row.dtype)) {
      return dtype.lanes == 1 ? row.dtype : AICF_DTYPE_NONE;
    }
  }
  return AICF_DTYPE_NONE;
}

[[noreturn]] void refuse_attribute(nb::handle array, OperandName name, const char* attribute) {
  raise(PyExc_ValueError, name.text() + " has the " + attribute + " " +
                              printed(array.attr(attribute)) + ", which aicf cannot use");
}

AicfDevice device_from(nb::dlpack::device device, nb::handle array, OperandName name) {
  switch (device.device_type) {
    case nb::device::cpu::value:
    case nb::device::cuda_host::value: return {AICF_DEVICE_CPU, 0};
    case nb::device::cuda::value:
    case nb::device::cuda_managed::value: return {AICF_DEVICE_CUDA, device.device_id};
    default: refuse_attribute(array, name, "device");
  }
}

/// Raises ValueError from the exception with which a framework refused to export an array.
[[noreturn]] void refuse_export(nb::python_error& cause, OperandName name) {
  const std::string why = printed(cause.value());
  nb::raise_from(cause, PyExc_ValueError, "%s cannot be shared through DLPack: %s",
                 name.text().c_str(), why.substr(0, why.find('\n')).c_str());
}

dlpack::Tensor open_capsule(Array& array) {
  PyObject* capsule = array.capsule.ptr();
  if (PyCapsule_IsValid(capsule, "dltensor") != 0) {
    return *static_cast<const dlpack::Tensor*>(PyCapsule_GetPointer(capsule, "dltensor"));
  }
  const auto* versioned = static_cast<const dlpack::VersionedTensor*>(
      PyCapsule_GetPointer(capsule, "dltensor_versioned"));
  if (versioned == nullptr) throw nb::python_error();
  if (versioned->major_version != dlpack::kMajorVersion) {
    raise(PyExc_BufferError, "its version is " + std::to_string(versioned->major_version));
  }
  array.read_only = (versioned->flags & dlpack::VersionedTensor::kReadOnly) != 0;
  return versioned->tensor;
}

/// Gives the tensor room for its shape, which it returns, and for its strides right after that.
int64_t* set_rank(TensorDesc& tensor, int32_t ndim, std::pmr::memory_resource& memory) {
  int64_t* lengths = std::pmr::polymorphic_allocator<int64_t>(&memory).allocate(2 * ndim + 1);
  tensor.struct_size = AICF_TENSOR_DESC_SIZE;
  tensor.ndim = ndim;
  tensor.shape = lengths;
  tensor.stride = lengths + ndim;
  return lengths;
}

template <class Set>
void for_dense_strides(AicfDtype dtype, std::span<const int64_t> shape, Set&& set) {
  int64_t stride = 1;
  for (size_t i = shape.size(); i-- != 0;) {
    set(i, stride);
    const int64_t length = std::max<int64_t>(shape[i], 1);
    if (static_cast<double>(stride) * static_cast<double>(length) > 0x1p59) {
      base::reject(base::dtype_name(dtype), base::shape_text(shape), " is too large");
    }
    stride *= length;
  }
}

void set_item(const nb::object& tuple, size_t index, int64_t value) {
  PyTuple_SetItem(tuple.ptr(), index, checked(PyLong_FromLongLong(value)).release().ptr());
}

}  // namespace

void load_adapters() {
  adapters = new Adapters;
  for (AicfDtype dtype = AICF_DTYPE_NONE; dtype == 0 || base::dtype_bits(dtype) != 0; ++dtype) {
    adapters->dtype_names.push_back(str_of(base::dtype_name(dtype)));
  }
}

DenseLayout::DenseLayout(AicfDtype of_elements, std::span<const int64_t> lengths)
    : element(of_elements),
      dtype(array_dtype(element)),
      shape(checked(PyTuple_New(std::ssize(lengths)))),
      strides(checked(PyTuple_New(std::ssize(lengths)))) {
  const std::vector<int64_t> own = array_shape(element, lengths);
  for_dense_strides(element, own, [&](size_t i, int64_t stride) {
    set_item(shape, i, own[i]);
    set_item(strides, i, stride);
  });
}

const Framework& Framework::of(nb::handle array, OperandName name) {
  auto& known = adapters->framework_by_object;
  if (const auto found = known.find(array.type().ptr()); found != known.end()) {
    return *found->second;
  }
  const nb::object adapter = call(adapters->module.attr("framework_of"), array.type());
  if (adapter.is_none()) refuse_type(name.text(), "a NumPy, PyTorch or CuPy array", array);
  if (!known.contains(adapter.ptr())) {
    known[adapter.inc_ref().ptr()] = &adapters->frameworks.emplace_back(adapter);
  }
  return *(known[array.type().inc_ref().ptr()] = known[adapter.ptr()]);
}

Framework::Framework(nb::handle adapter)
    : name_(text_of(adapter.attr("name"), "a framework's name")),
      export_(adapter.attr("export")),
      empty_(adapter.attr("empty")),
      current_stream_(adapter.attr("current_stream")),
      mark_written_(adapter.attr("mark_written")),
      graph_owns_allocations_(adapter.attr("graph_owns_allocations")),
      mode_(adapter.attr("mode")),
      require_plain_(adapter.attr("require_plain")) {
  const nb::object capsule = adapter.attr("exchange_api");
  if (PyCapsule_IsValid(capsule.ptr(), "dlpack_exchange_api") == 0) return;
  const auto* api = static_cast<const dlpack::ExchangeApi*>(
      PyCapsule_GetPointer(capsule.ptr(), "dlpack_exchange_api"));
  if (api->major_version == dlpack::kMajorVersion && api->view != nullptr) exchange_ = api;
}

Mode Framework::mode() const {
  if (mode_.is_none()) return {};
  const auto bits = nb::cast<unsigned>(call(mode_));
  return {.deterministic = (bits & 1) != 0,
          .watched = (bits & 2) != 0,
          .records_gradients = (bits & 4) != 0};
}

void Framework::require_plain(nb::handle array, const void* data, Mode mode,
                              OperandName name) const {
  if (require_plain_.is_none()) return;
  // Nearly every tensor is spared the call into Python. A view of one that has no memory, such as a
  // fake or a freed one, has its bare offset as its address.
  const bool may_be_an_offset = reinterpret_cast<uintptr_t>(data) < uintptr_t{1} << 36;
  PyObject* self = array.ptr();
  if (!mode.watched && !may_be_an_offset &&
      (!mode.records_gradients ||
       checked(PyObject_GetAttr(self, requires_grad_.ptr())).is(Py_False)) &&
      checked(PyObject_VectorcallMethod(is_neg_.ptr(), &self, 1, nullptr)).is(Py_False)) {
    return;
  }
  call(require_plain_, array, str_of(name.text()));
}

Array Framework::view(nb::handle array, OperandName name, std::pmr::memory_resource& memory) const {
  Array result;
  dlpack::Tensor given;
  try {
    if (exchange_ == nullptr) {
      result.capsule = call(export_, array);
      given = open_capsule(result);
    } else if (exchange_->view(array.ptr(), &given) != 0) {
      throw nb::python_error();
    }
  } catch (nb::python_error& error) {
    if (!error.matches(PyExc_Exception)) throw;
    refuse_export(error, name);
  }

  TensorDesc& tensor = result.tensor;
  tensor.dtype = dtype_from(given.dtype);
  if (tensor.dtype == AICF_DTYPE_NONE) refuse_attribute(array, name, "dtype");
  tensor.device = device_from(given.device, array, name);
  if (given.data != nullptr) tensor.data = static_cast<std::byte*>(given.data) + given.byte_offset;
  int64_t* shape = set_rank(tensor, given.ndim, memory);
  int64_t* strides = std::copy_n(given.shape, given.ndim, shape);
  if (given.strides != nullptr) {
    // CuPy divides a negative stride's bytes by the element's size as if they were unsigned.
    const int spare_bits = std::countr_zero(static_cast<unsigned>(base::dtype_size(tensor.dtype)));
    std::transform(given.strides, given.strides + given.ndim, strides,
                   [&](int64_t stride) { return stride << spare_bits >> spare_bits; });
  } else {
    for_dense_strides(tensor.dtype, {shape, strides},
                      [&](size_t i, int64_t stride) { strides[i] = stride; });
  }
  return result;
}

nb::object Framework::empty(const DenseLayout& layout, AicfDevice device) const {
  const nb::object gpu = device.kind == AICF_DEVICE_CUDA ? nb::int_(device.index) : nb::object();
  return call(empty_, layout.shape, layout.strides, layout.dtype, gpu ? nb::handle(gpu) : Py_None);
}

Stream Framework::current_stream(AicfDevice device) const {
  if (device.kind != AICF_DEVICE_CUDA) return nullptr;
  if (exchange_ == nullptr) {
    return reinterpret_cast<Stream>(
        nb::cast<uintptr_t>(call(current_stream_, nb::int_(device.index))));
  }
  Stream stream = nullptr;
  if (exchange_->current_stream(nb::device::cuda::value, device.index, &stream) != 0) {
    throw nb::python_error();
  }
  return stream;
}

void Framework::mark_written(nb::handle array) const {
  if (!mark_written_.is_none()) call(mark_written_, array);
}

bool Framework::graph_owns_allocations(AicfDevice device, uint64_t capture_id) const {
  return !graph_owns_allocations_.is_none() &&
         call(graph_owns_allocations_, nb::int_(device.index), nb::int_(capture_id)).is(Py_True);
}

AicfDtype dtype_of(nb::handle dtype) {
  return base::dtype_from_name(text_of(call(adapters->dtype_name, dtype), "a dtype's name"));
}

nb::handle name_of(AicfDtype dtype) { return adapters->dtype_names.at(dtype); }

std::vector<int64_t> array_shape(AicfDtype dtype, std::span<const int64_t> lengths) {
  std::vector<int64_t> shape(lengths.begin(), lengths.end());
  if (base::dtype_bits(dtype) != 4) return shape;
  if (shape.empty() || shape.back() % 2 == 1) {
    base::reject("no u8 array stands for ", base::dtype_name(dtype), base::shape_text(lengths),
                 ", which needs an even last length");
  }
  if (shape.back() != AICF_UNKNOWN_LENGTH) shape.back() /= 2;
  return shape;
}

nb::handle array_dtype(AicfDtype dtype) {
  return name_of(base::dtype_bits(dtype) == 4 ? AICF_U8 : dtype);
}

void view_as_pairs(Array& array, AicfDtype narrow, OperandName name) {
  TensorDesc& tensor = array.tensor;
  const std::span shape(const_cast<int64_t*>(tensor.shape), tensor.ndim);
  const std::span strides(const_cast<int64_t*>(tensor.stride), tensor.ndim);
  const auto refuse = [&](const std::string& why) {
    base::reject(name.text(), " is ", base::tensor_text(tensor), ", which stands for pairs of ",
                 base::dtype_name(narrow), ", so ", why);
  };
  if (shape.empty()) refuse("it needs a dimension");
  if (strides.back() != 1 && shape.back() > 1 && base::element_count(tensor) != 0) {
    refuse(base::cat("its last stride must be 1, not ", strides.back()));
  }
  if (shape.back() > INT64_MAX / 2) refuse("it is too long");
  for (int64_t& stride : strides) stride <<= 1;
  strides.back() = 1;
  if (shape.back() != AICF_UNKNOWN_LENGTH) shape.back() *= 2;
  tensor.dtype = narrow;
  array.in_pairs = true;
}

Array dense_array(AicfDtype dtype, std::span<const int64_t> shape, AicfDevice device,
                  std::pmr::memory_resource& memory) {
  Array result;
  result.tensor.dtype = dtype;
  result.tensor.device = device;
  int64_t* lengths = set_rank(result.tensor, static_cast<int32_t>(shape.size()), memory);
  int64_t* strides = std::ranges::copy(shape, lengths).out;
  for_dense_strides(dtype, shape, [&](size_t i, int64_t stride) { strides[i] = stride; });
  return result;
}

bool is_packed(nb::handle value) { return value.type().is(adapters->packed_type); }

Array type_of(nb::handle array, OperandName name, std::pmr::memory_resource& memory) {
  if (!nb::hasattr(array, "dtype") || !nb::hasattr(array, "shape")) {
    refuse_type(name.text(), "something with a dtype and a shape", array);
  }
  Array result;
  result.tensor.dtype = dtype_of(array.attr("dtype"));
  const nb::tuple lengths = tuple_of(array.attr("shape"));
  int64_t* shape = set_rank(result.tensor, static_cast<int32_t>(lengths.size()), memory);
  std::fill_n(shape, 2 * lengths.size(), 1);
  for (const nb::handle length : lengths) {
    int64_t value = AICF_UNKNOWN_LENGTH;
    if (PyLong_Check(length.ptr()) && (!nb::try_cast(length, value) || value < 0)) {
      raise(PyExc_ValueError, name.text() + " has the length " + printed(length));
    }
    *shape++ = value;
  }
  return result;
}

}  // namespace aicf::python
