#include "harness/check/error_map.hpp"

#include <aicf/base/portable.hpp>

namespace aicf::harness {

std::vector<std::string> error_map(std::string_view name, std::span<const int64_t> shape,
                                   std::span<const int64_t> compared,
                                   std::span<const int64_t> wrong) {
  constexpr int64_t kMostRows = 12;
  constexpr int64_t kMostColumns = 64;
  const int64_t columns = shape.empty() ? 1 : shape.back();
  int64_t rows = 1;
  for (size_t dim = 0; dim + 1 < shape.size(); ++dim) rows *= shape[dim];

  // Cells are a power of two in size, so that they line up with a kernel's tiles.
  int64_t cell_rows = 1;
  int64_t cell_columns = 1;
  while (rows > cell_rows * kMostRows) cell_rows *= 2;
  while (columns > cell_columns * kMostColumns) cell_columns *= 2;

  const auto size = [](int64_t down, int64_t across) {
    return std::to_string(down) + "x" + std::to_string(across);
  };
  std::vector<std::string> lines(1 + base::ceil_div(rows, cell_rows),
                                 std::string(base::ceil_div(columns, cell_columns), '?'));
  lines[0] = std::string(name) + " as " + size(rows, columns) + ", in cells of " +
             size(cell_rows, cell_columns) + ": X wrong, . right, ? not compared";
  const auto cell = [&](int64_t position) -> char& {
    return lines[1 + position / columns / cell_rows][position % columns / cell_columns];
  };
  for (const int64_t position : compared) cell(position) = '.';
  for (const int64_t position : wrong) cell(position) = 'X';
  return lines;
}

}  // namespace aicf::harness
