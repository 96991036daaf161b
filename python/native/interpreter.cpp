#include "python/native/interpreter.hpp"

#include <aicf/base/error.hpp>
#include <aicf/tensor.hpp>
#include <chrono>
#include <new>
#include <thread>

namespace aicf::python {
namespace {

/// Before 3.14, an interpreter that is exiting ends a daemon thread that wants the GIL by unwinding
/// its stack. Destructors would then use Python objects without the GIL, so it waits here instead.
struct WaitIfEnded {
  bool returned = false;

  ~WaitIfEnded() {
    while (!returned) std::this_thread::sleep_for(std::chrono::hours(1));
  }
};

void set_error(PyObject* type, std::string_view message) {
  PyErr_SetObject(type, str_of(message).ptr());
}

PyObject* exception_type(Status status) {
  if (status == AICF_INVALID_ARGUMENT) return PyExc_ValueError;
  return status == AICF_NOT_IMPLEMENTED ? PyExc_NotImplementedError : PyExc_RuntimeError;
}

}  // namespace

NB_NOINLINE void GilRelease::take_back() const {
  WaitIfEnded guard;
  PyEval_RestoreThread(thread_);
  guard.returned = true;
}

nb::object call_with(nb::handle function, std::span<PyObject* const> arguments) {
  WaitIfEnded guard;
  PyObject* result =
      PyObject_Vectorcall(function.ptr(), arguments.data(), arguments.size(), nullptr);
  guard.returned = true;
  return checked(result);
}

std::string_view text_of(nb::handle text, std::string_view what) {
  if (!PyUnicode_Check(text.ptr())) refuse_type(what, "a str", text);
  Py_ssize_t size = 0;
  const char* bytes = PyUnicode_AsUTF8AndSize(text.ptr(), &size);
  if (bytes == nullptr) throw nb::python_error();
  const std::string_view view(bytes, size);
  if (view.find('\0') != std::string_view::npos) {
    raise(PyExc_ValueError, std::string(what) + " holds a null character");
  }
  return view;
}

nb::object str_of(std::string_view text) {
  return checked(
      PyUnicode_DecodeUTF8(text.data(), static_cast<Py_ssize_t>(text.size()), "replace"));
}

std::string path_of(nb::handle path) {
  if (path.is_none()) return {};
  PyObject* bytes = nullptr;
  if (PyUnicode_FSConverter(path.ptr(), &bytes) == 0) throw nb::python_error();
  return nb::steal<nb::bytes>(bytes).c_str();
}

std::string printed(nb::handle value) {
  return std::string(text_of(checked(PyObject_Str(value.ptr())), "a description"));
}

void raise(PyObject* type, std::string_view message) {
  set_error(type, message);
  throw nb::python_error();
}

void refuse_type(std::string_view what, std::string_view expected, nb::handle value) {
  std::string message(what);
  message.append(" must be ").append(expected).append(", not ");
  raise(PyExc_TypeError, message + nb::inst_name(value).c_str());
}

void set_python_error(const std::exception_ptr& error) {
  try {
    std::rethrow_exception(error);
  } catch (nb::python_error& raised) {
    raised.restore();
  } catch (const base::Error& refusal) {
    set_error(exception_type(refusal.status()), refusal.what());
  } catch (const Error& refusal) {
    set_error(exception_type(refusal.status()), refusal.what());
  } catch (const std::bad_alloc&) {
    PyErr_NoMemory();
  } catch (const std::exception& failure) {
    set_error(PyExc_RuntimeError, failure.what());
  }
}

}  // namespace aicf::python
