// Functions of the module that take the arguments of `run`.
#pragma once

#include "python/native/arguments.hpp"

namespace aicf::python {

/// nanobind would gather variable arguments into a tuple and a dict, which a small call can feel.
template <nb::object (*Function)(Runtime&, RawArguments)>
PyObject* fast_call(PyObject* /*module*/, PyObject* const* values, Py_ssize_t positional,
                    PyObject* keywords) {
  try {
    const RawArguments raw{values, static_cast<size_t>(positional), keywords};
    return Function(process_runtime(), raw).release().ptr();
  } catch (const std::exception&) {
    set_python_error(std::current_exception());
    return nullptr;
  }
}

template <nb::object (*Function)(Runtime&, RawArguments)>
PyMethodDef fast_method(const char* name, const char* doc = nullptr) {
  return {name, reinterpret_cast<PyCFunction>(reinterpret_cast<void (*)()>(fast_call<Function>)),
          METH_FASTCALL | METH_KEYWORDS, doc};
}

}  // namespace aicf::python
