// A description applied to one problem: its lengths, launch shape and the values of its arguments.
#pragma once

#include <aicf/sdk/matrix.hpp>
#include <aicf/tile/layout.hpp>
#include <array>

#include "linkage.hpp"

namespace aicf::jit {

/// An argument with all that the problem decides. Addresses and run-time attributes come at launch.
struct BoundArgument {
  const Argument* argument;
  int64_t value = 0;   // an integer, a span's length, or an accumulator's columns
  int64_t stride = 1;  // of a span
  sdk::Matrix matrix{};
  tile::TileLayout tile{};
  std::optional<Attribute> real{};  // the float attribute that it is
  bool varies = false;              // with a run-time attribute that is an integer
};

struct Binding {
  AicfDtype dtype = AICF_DTYPE_NONE;  // T
  std::array<unsigned, 3> grid{1, 1, 1};
  std::array<unsigned, 3> block{1, 1, 1};
  unsigned shared_bytes = 0;
  uint64_t workspace_bytes = 0;
  std::vector<BoundArgument> arguments;
  Linkage linkage;
  Values values;

  /// The value of an argument that `varies`, in one launch. Rejects one that does not fit.
  [[nodiscard]] int64_t value_in(const sdk::Call& call, const Argument& argument) const;
};

/// Declines, with the reason, a problem that the description does not take. It makes no CUDA call.
Binding bind(const Description& description, const Configuration& configuration, Linkage linkage,
             const sdk::Call& call);

}  // namespace aicf::jit
