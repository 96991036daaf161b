#include "python/native/arguments.hpp"

#include <aicf/base/text.hpp>
#include <algorithm>
#include <cstring>
#include <vector>

namespace aicf::python {
namespace {

int64_t integer_of(nb::handle value, OperandName name) {
  if (PyBool_Check(value.ptr()) || PyIndex_Check(value.ptr()) == 0) {
    refuse_type(name.text(), "an int", value);
  }
  int overflow = 0;
  const int64_t integer =
      PyLong_AsLongLongAndOverflow(checked(PyNumber_Index(value.ptr())).ptr(), &overflow);
  if (overflow != 0 || integer == AICF_ABSENT) {
    raise(PyExc_ValueError, name.text() + " is out of range");
  }
  return integer;
}

double real_of(nb::handle value, OperandName name) {
  if (PyNumber_Check(value.ptr()) == 0) refuse_type(name.text(), "a float", value);
  const double real = PyFloat_AsDouble(value.ptr());
  if (real == -1 && PyErr_Occurred() != nullptr) throw nb::python_error();
  return real;
}

int32_t truth_of(nb::handle value, OperandName name) {
  if (!PyBool_Check(value.ptr())) refuse_type(name.text(), "True or False", value);
  return value.is(Py_True) ? 1 : 0;
}

int32_t choice_of(nb::handle value, OperandName name, const Op::Attribute& field) {
  if (!PyUnicode_Check(value.ptr())) refuse_type(name.text(), "a str", value);
  const std::string_view text = text_of(value, name.operand);
  const std::vector<std::string>& choices = field.enum_names;
  const auto found = std::ranges::find(choices, text);
  if (found != choices.end()) return static_cast<int32_t>(found - choices.begin());
  raise(PyExc_ValueError,
        name.text() + " cannot be " + base::quote(text) + base::suggestion(text, choices));
}

AicfIntList list_of(nb::handle value, OperandName name) {
  if (!PyTuple_Check(value.ptr()) && !PyList_Check(value.ptr())) {
    refuse_type(name.text(), "a tuple or list of ints", value);
  }
  AicfIntList list{};
  for (const nb::handle item : tuple_of(value)) {
    if (list.count == std::ssize(list.values)) {
      raise(PyExc_ValueError, name.text() + " may have 8 values at most");
    }
    list.values[list.count++] = integer_of(item, name);
  }
  return list;
}

void set_attribute(void* attr, const Op::Attribute& field, nb::handle value, OperandName name) {
  const auto set = [&](auto converted) {
    std::memcpy(static_cast<std::byte*>(attr) + field.offset, &converted, sizeof converted);
  };
  switch (field.type) {
    case AICF_ATTR_INT: return set(integer_of(value, name));
    case AICF_ATTR_FLOAT: return set(real_of(value, name));
    case AICF_ATTR_BOOL: return set(truth_of(value, name));
    case AICF_ATTR_ENUM: return set(choice_of(value, name, field));
    case AICF_ATTR_DTYPE: return set(dtype_of(value));
    case AICF_ATTR_INT_LIST: return set(list_of(value, name));
    default: raise(PyExc_TypeError, name.text() + " has a type that this version does not know");
  }
}

}  // namespace

Arguments::Arguments(Runtime& runtime, RawArguments raw) {
  if (raw.positional == 0) raise(PyExc_TypeError, "the op's name is missing");
  op_ = runtime.op(text_of(raw.values[0], "the op's name"));
  const auto& inputs = op_->inputs;
  if (raw.positional - 1 > inputs.size()) {
    raise(PyExc_TypeError, op_->name + ": " + std::to_string(raw.positional - 1) +
                               " inputs are given, and it has " + std::to_string(inputs.size()));
  }
  std::fill_n(operands_.begin(), op_->operand_count(), nullptr);
  for (size_t i = 1; i < raw.positional; ++i) take_operand(i - 1, raw.values[i]);

  const Py_ssize_t keywords = raw.keywords != nullptr ? PyTuple_Size(raw.keywords) : 0;
  for (Py_ssize_t i = 0; i < keywords; ++i) {
    take_keyword(PyTuple_GetItem(raw.keywords, i), raw.values[raw.positional + i]);
  }
  for (size_t slot = 0; slot < inputs.size(); ++slot) {
    if (operands_[slot] != nullptr || (inputs[slot].flags & AICF_OPERAND_OPTIONAL) != 0) continue;
    raise(PyExc_TypeError, op_->name_of(slot).text() + " is missing");
  }
}

void Arguments::take_keyword(nb::handle keyword, nb::handle value) {
  size_t place = op_->place_of_keyword(keyword);
  if (value.is_none()) return;
  if (place < op_->operand_count()) return take_operand(place, value);
  place -= op_->operand_count();
  if (place < op_->attributes.size()) {
    const Op::Attribute& field = op_->attributes[place];
    if (attr_.empty()) attr_ = op_->default_attr;
    return set_attribute(attr_.data(), field, value, {op_->name.c_str(), field.name.c_str()});
  }
  switch (static_cast<Op::Option>(place - op_->attributes.size())) {
    case Op::Option::kOut: return take_outputs(value);
    case Op::Option::kConstant: return take_constants(value);
    case Op::Option::kVariant: variant_ = text_of(value, "variant").data();
  }
}

void Arguments::take_operand(size_t slot, nb::handle value) {
  if (value.is_none()) return;
  if (operands_[slot] != nullptr)
    raise(PyExc_TypeError, op_->name_of(slot).text() + " is given twice");
  operands_[slot] = value.ptr();
}

void Arguments::take_outputs(nb::handle value) {
  const size_t first = op_->inputs.size();
  const size_t count = op_->outputs.size();
  if (count == 1) return take_operand(first, value);
  if (!PyTuple_Check(value.ptr()) || nb::len(value) != count) {
    raise(PyExc_TypeError,
          op_->name + ": out must be a tuple of its " + std::to_string(count) + " outputs");
  }
  for (size_t i = 0; i < count; ++i) take_operand(first + i, PyTuple_GetItem(value.ptr(), i));
}

void Arguments::take_constants(nb::handle names) {
  if (!PyTuple_Check(names.ptr()) && !PyList_Check(names.ptr())) {
    refuse_type("constant", "a tuple or list of names", names);
  }
  for (const nb::handle name : tuple_of(names)) {
    constant_inputs_ |= uint64_t{1} << op_->input_named(text_of(name, "an input's name"));
  }
}

}  // namespace aicf::python
