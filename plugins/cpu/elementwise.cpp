// Elementwise ops: the output's innermost loop is cut into strips, which the threads share.
#include <aicf/sdk/activation.hpp>
#include <aicf/sdk/cast.hpp>
#include <aicf/sdk/loop_nest.hpp>
#include <optional>

#include "variant.hpp"

namespace aicf::cpu {
namespace {

/// Combines two inputs, or activates one. With neither it is a cast.
class Elementwise : public CpuVariant {
 public:
  Elementwise(SharedMachine machine, std::optional<Combine> combine, AicfActivation activation)
      : CpuVariant(std::move(machine)), combine_(combine), activation_(activation) {}

  void launch(const sdk::Call& call) const override {
    with_strips(call, [&](const auto& strips) { run(call, strips); });
  }

 protected:
  /// Finding a piece costs divisions, so it spans several strips.
  static constexpr int64_t kPiece = 16 * kStrip;

 private:
  /// A streamed piece ends with a fence, and its successor starts with no prefetches under way.
  static constexpr int64_t kStreamedPiece = 256 * kStrip;
  /// An output this large would only push its inputs out of the cache.
  static constexpr int64_t kStreamedBytes = int64_t{16} << 20;

  template <class T>
  void run(const sdk::Call& call, const Strips<T>& strips) const {
    const TensorDesc& a = call.input(0);
    const sdk::LoopNest<3>::Tensors tensors{&call.output(), &a, combine_ ? &call.input(1) : &a};
    const sdk::LoopNest<3> nest(tensors);
    const AicfActivation activation = activation_ == AICF_ACTIVATION_GELU
                                          ? sdk::gelu_activation(call.attr<AicfGeluAttr>())
                                          : activation_;
    const int64_t length = nest[0].length;
    const bool streaming = !call.in_place() && length >= kStrip &&
                           nest.count() * sdk::dtype_size(call.output().dtype) >= kStreamedBytes;
    const int64_t step = streaming ? kStreamedPiece : kPiece;
    const int64_t pieces = sdk::ceil_div(length, step);
    for_each(nest.count(1) * pieces, std::min(length, step), [&](int64_t piece) {
      const auto offsets = nest.offsets(piece / pieces, 1);
      const int64_t start = piece % pieces * step;
      const int64_t size = std::min(step, length - start);
      const auto line = [&](size_t i, int64_t first) {
        return Line::in(*tensors[i], offsets[i], nest[0].stride[i]).from(start + first);
      };
      const auto run_from = [&](int64_t first, int64_t count) {
        run_strip(strips, activation, streaming, line(0, first), line(1, first), line(2, first),
                  count);
      };
      // A cache line that two strips share cannot be streamed, and stalls the stores behind it.
      const int64_t head = streaming ? std::min(size, line(0, 0).before_cache_line()) : 0;
      if (head > 0) run_from(0, head);
      for_each_strip(size - head,
                     [&](int64_t first, int64_t count) { run_from(head + first, count); });
      if (streaming) strips.finish_streaming();
    });
  }

  template <class T>
  void run_strip(const Strips<T>& strips, AicfActivation activation, bool streaming, Line out,
                 Line a, Line b, int64_t count) const {
    StripBuffer<T> a_buffer, b_buffer;
    const T* values = strips.read(a, count, a_buffer.values);
    T* results = streaming ? a_buffer.values : strips.destination(out, a_buffer.values);
    if (combine_) {
      strips.combine(*combine_, values, strips.read(b, count, b_buffer.values), results, count);
      values = results;
    } else if (activation != AICF_ACTIVATION_NONE) {
      strips.activate(activation, values, results, count);
      values = results;
    }
    streaming ? strips.stream(values, count, out) : strips.write(values, count, out);
  }

  std::optional<Combine> combine_;
  AicfActivation activation_;
};

class Cast : public Elementwise {
 public:
  explicit Cast(SharedMachine machine)
      : Elementwise(std::move(machine), {}, AICF_ACTIVATION_NONE) {}

  [[nodiscard]] sdk::Support supported(const sdk::Call& /*call*/) const override {
    return AICF_PRIORITY_GENERIC;
  }

  void launch(const sdk::Call& call) const override {
    const TensorDesc& x = call.input(0);
    const TensorDesc& out = call.output();
    if (!sdk::casts_integers(x.dtype, out.dtype)) return Elementwise::launch(call);
    const sdk::LoopNest<2> nest({&out, &x});
    const int64_t length = nest[0].length;
    const int64_t pieces = sdk::ceil_div(length, kPiece);
    for_each(nest.count(1) * pieces, std::min(length, kPiece), [&](int64_t piece) {
      const auto offsets = nest.offsets(piece / pieces, 1);
      const int64_t start = piece % pieces * kPiece;
      const auto line = [&](const TensorDesc& tensor, size_t i) -> sdk::CastLine {
        const int64_t stride = nest[0].stride[i];
        return {tensor.dtype, tensor.data, offsets[i] + start * stride, stride};
      };
      sdk::cast_integers(line(x, 1), line(out, 0), std::min(kPiece, length - start));
    });
  }
};

}  // namespace

void add_elementwise(sdk::Plugin& plugin, const SharedMachine& machine) {
  const auto add = [&](const char* op, std::optional<Combine> combine, AicfActivation activation,
                       const char* understands = "") {
    plugin.add<Elementwise>(variant_info(*machine, op, understands), machine, combine, activation);
  };
  add("add", Combine::kAdd, AICF_ACTIVATION_NONE);
  add("sub", Combine::kSub, AICF_ACTIVATION_NONE);
  add("mul", Combine::kMul, AICF_ACTIVATION_NONE);
  add("relu", {}, AICF_ACTIVATION_RELU);
  add("silu", {}, AICF_ACTIVATION_SILU);
  add("gelu", {}, AICF_ACTIVATION_GELU, "approximate=tanh");
  sdk::VariantInfo cast = variant_info(*machine, "cast", "dtype integers");
  cast.samples = {"i64:33x46 dtype=f32", "f32:515 dtype=i8", "i32:72x136.T dtype=bool"};
  plugin.add<Cast>(cast, machine);
}

}  // namespace aicf::cpu
