// Crossing between C++ and the interpreter: the GIL, calls, text and errors.
#pragma once

#include <nanobind/nanobind.h>

#include <array>
#include <exception>
#include <span>
#include <string>
#include <string_view>

namespace aicf::python {

namespace nb = nanobind;

/// Other threads run Python while it lives.
class GilRelease {
 public:
  GilRelease() : thread_(PyEval_SaveThread()) {}
  ~GilRelease() { take_back(); }
  GilRelease(const GilRelease&) = delete;
  GilRelease& operator=(const GilRelease&) = delete;

  /// Holds the GIL again while it lives.
  class Pause {
   public:
    explicit Pause(const GilRelease& release) { release.take_back(); }
    ~Pause() { PyEval_SaveThread(); }
    Pause(const Pause&) = delete;
    Pause& operator=(const Pause&) = delete;
  };

 private:
  void take_back() const;

  PyThreadState* thread_;
};

template <class Body>
auto without_gil(Body&& body) {
  const GilRelease release;
  return body();
}

/// Owns what a function of Python's C API returned, or throws the exception that it set.
inline nb::object checked(PyObject* result) {
  if (result == nullptr) throw nb::python_error();
  return nb::steal(result);
}

nb::object call_with(nb::handle function, std::span<PyObject* const> arguments);

template <class... Handles>
nb::object call(nb::handle function, const Handles&... arguments) {
  return call_with(function, std::array<PyObject*, sizeof...(Handles)>{arguments.ptr()...});
}

/// The UTF-8 of a str, which lives as long as the str and ends with its only zero byte.
std::string_view text_of(nb::handle text, std::string_view what);
/// Bytes that are not UTF-8 are replaced.
nb::object str_of(std::string_view text);
/// The bytes of a path-like object; empty for None.
std::string path_of(nb::handle path);
/// As Python's `str` gives it.
std::string printed(nb::handle value);

inline nb::tuple tuple_of(nb::handle items) {
  return nb::borrow<nb::tuple>(checked(PySequence_Tuple(items.ptr())));
}

[[noreturn]] void raise(PyObject* type, std::string_view message);
/// A TypeError: "WHAT must be EXPECTED, not list".
[[noreturn]] void refuse_type(std::string_view what, std::string_view expected, nb::handle value);
/// Sets the Python exception that fits.
void set_python_error(const std::exception_ptr& error);

}  // namespace aicf::python
