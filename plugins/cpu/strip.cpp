#include "strip.hpp"

namespace aicf::cpu {
namespace {

template <class From, class To>
void convert(const From* from, int64_t from_stride, To* to, int64_t to_stride, int64_t count) {
  if (from_stride == 1 && to_stride == 1) {
    std::transform(from, from + count, to, [](From value) { return static_cast<To>(value); });
  } else if (from_stride == 0 && to_stride == 1) {
    std::fill_n(to, count, static_cast<To>(*from));
  } else {
    for (int64_t i = 0; i < count; ++i) to[i * to_stride] = static_cast<To>(from[i * from_stride]);
  }
}

/// As sdk::visit_dtype, without the code for integers.
template <class Visitor>
void visit_float(AicfDtype dtype, const Visitor& visit) {
  sdk::visit_dtype(dtype, [&]<class Element>(Element element) {
    if constexpr (!std::is_integral_v<Element>) visit(element);
  });
}

}  // namespace

template <class T>
void Strips<T>::copy(Line line, int64_t count, T* out) const {
  if (is_native(line)) {
    std::copy_n(static_cast<const T*>(line.data), count, out);
    return;
  }
  if constexpr (kIsFloat) {
    if (sdk::is_half(line.dtype)) {
      const auto* bits = static_cast<const uint16_t*>(line.data);
      StripBuffer<uint16_t> dense;
      if (line.stride != 1) convert(bits, line.stride, dense.values, 1, count);
      return kernels_->widen(line.dtype, line.stride == 1 ? bits : dense.values, out, count);
    }
  }
  visit_float(line.dtype, [&]<class Element>(Element) {
    convert(static_cast<const Element*>(line.data), line.stride, out, 1, count);
  });
}

template <class T>
void Strips<T>::write(const T* values, int64_t count, Line line) const {
  if (is_native(line)) {
    if (values != line.data) std::copy_n(values, count, static_cast<T*>(line.data));
    return;
  }
  if constexpr (kIsFloat) {
    if (sdk::is_half(line.dtype)) {
      auto* bits = static_cast<uint16_t*>(line.data);
      if (line.stride == 1) return kernels_->narrow(line.dtype, values, bits, count);
      StripBuffer<uint16_t> dense;
      kernels_->narrow(line.dtype, values, dense.values, count);
      return convert(dense.values, 1, bits, line.stride, count);
    }
  }
  visit_float(line.dtype, [&]<class Element>(Element) {
    convert(values, 1, static_cast<Element*>(line.data), line.stride, count);
  });
}

template <class T>
void Strips<T>::stream(const T* values, int64_t count, Line line) const {
  if (line.stride != 1) return write(values, count, line);
  const auto bytes = static_cast<size_t>(count * sdk::dtype_size(line.dtype));
  if (is_native(line)) return kernels_->stream(values, line.data, bytes);
  alignas(double) std::byte converted[kStrip * sizeof(double)];
  write(values, count, {converted, line.dtype, 1});
  kernels_->stream(converted, line.data, bytes);
}

template class Strips<float>;
template class Strips<double>;

}  // namespace aicf::cpu
