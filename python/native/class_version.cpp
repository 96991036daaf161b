#include "python/native/class_version.hpp"

#include <cstddef>
#include <cstring>
#include <optional>

namespace aicf::python {
namespace {

// The stable ABI has no function for tp_version_tag, and does not promise its place.
constexpr size_t kTagOffset = 48 * sizeof(void*);
#ifndef Py_LIMITED_API
static_assert(kTagOffset == offsetof(PyTypeObject, tp_version_tag));
#endif

unsigned tag_of(nb::handle type) {
  unsigned tag = 0;
  std::memcpy(&tag, reinterpret_cast<const char*>(type.ptr()) + kTagOffset, sizeof tag);
  return tag;
}

unsigned assigned_tag_of(nb::handle type) {
  if (tag_of(type) == 0) {  // the cache of methods assigns one at a look-up
    checked(PyObject_GetAttr(type.ptr(), checked(PyUnicode_InternFromString("__init__")).ptr()));
  }
  return tag_of(type);
}

/// A later interpreter may keep something else in that place.
bool tags_follow_changes() {
  const nb::handle new_class(&PyType_Type);
  const nb::object base = new_class("Base", nb::tuple(), nb::dict());
  const nb::object derived = new_class("Derived", nb::make_tuple(base), nb::dict());
  const unsigned before = assigned_tag_of(derived);
  base.attr("changed") = true;
  return before != 0 && assigned_tag_of(derived) > before;
}

}  // namespace

unsigned version_of(const nb::type_object& type) {
  static std::optional<bool> can_tell;  // under the GIL, which an initialiser's lock could block
  if (!can_tell) can_tell = tags_follow_changes();
  return *can_tell ? assigned_tag_of(type) : 0;
}

}  // namespace aicf::python
