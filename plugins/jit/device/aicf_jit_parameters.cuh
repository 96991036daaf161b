// Follows each kernel's source, to compare its parameters with the description's arguments.
#pragma once

namespace aicf::tile {
template <class Element>
struct Span;
struct GlobalMatrix;
struct TmaLoad;
struct TileStore;
}  // namespace aicf::tile

namespace aicf::jit {

struct Pointer;
struct Anything;
template <int Bytes>
struct Integer;

template <class Parameter, class Argument>
constexpr bool kTakes = false;
template <class Same>
constexpr bool kTakes<Same, Same> = true;
template <class Parameter>
constexpr bool kTakes<Parameter, Anything> = true;
template <class Element>
constexpr bool kTakes<Element*, Pointer> = true;
template <class Element>
constexpr bool kTakes<tile::Span<const Element>, tile::Span<Element>> = true;
template <class Parameter, int Bytes>
constexpr bool kTakes<Parameter, Integer<Bytes>> =
    sizeof(Parameter) == Bytes &&
    (__is_enum(Parameter) || requires(Parameter value) { value % 2; });

template <class... Types>
struct Parameters {
  static constexpr int kCount = sizeof...(Types);

  /// True past the end, since the count has a message of its own.
  template <class Argument>
  static constexpr bool takes(int index) {
    constexpr bool kAnswers[] = {kTakes<Types, Argument>..., true};
    return kAnswers[index < kCount ? index : kCount];
  }
};

template <class... Types>
Parameters<Types...> parameters_of(void (*kernel)(Types...));

}  // namespace aicf::jit
