// A `reduce` call as two loop nests: one over the results, and one over the elements behind each.
#pragma once

#include <aicf/builtin_ops.h>

#include <aicf/sdk/call.hpp>
#include <aicf/sdk/loop_nest.hpp>

namespace aicf::sdk {

/// For VariantInfo::understands: all that `reduce` offers.
constexpr const char* kReduceFeatures = "kind=mean|max|min axis keepdim";

/// An axis attribute, counted as broadcast_length and broadcast_stride count: 1 is the last.
inline int axis_from_end(const TensorDesc& tensor, int64_t axis) {
  return static_cast<int>(axis < 0 ? -axis : std::max<int64_t>(tensor.ndim - axis, 1));
}

struct Reduction {
  int32_t kind;
  LoopNest<2> results;   // through the output and x
  LoopNest<1> elements;  // through x, from where `results` stands

  explicit Reduction(const Call& call)
      : Reduction(call.input(0), call.output(), call.attr<AicfReduceAttr>(AICF_REDUCE_ATTR_INIT)) {}

 private:
  Reduction(const TensorDesc& x, const TensorDesc& out, const AicfReduceAttr& attr)
      : kind(attr.kind),
        results(x.ndim,
                [&](int axis) -> LoopNest<2>::Loop {
                  if (is_reduced(x, attr, axis)) return {1, {}};
                  const bool shifted =
                      attr.keepdim == 0 && axis > x.ndim - axis_from_end(x, attr.axis);
                  return {x.shape[axis], {out.stride[shifted ? axis - 1 : axis], x.stride[axis]}};
                }),
        elements(x.ndim, [&](int axis) -> LoopNest<1>::Loop {
          return {is_reduced(x, attr, axis) ? x.shape[axis] : 1, {x.stride[axis]}};
        }) {}

  static bool is_reduced(const TensorDesc& x, const AicfReduceAttr& attr, int axis) {
    return attr.axis == AICF_ABSENT || x.ndim - axis == axis_from_end(x, attr.axis);
  }
};

}  // namespace aicf::sdk
