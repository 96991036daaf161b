// Draws layouts, as text or SVG. Host code only:
//
//   std::cout << tile::as_text(tile::picture(MyTile::layout()));
#pragma once

#include <aicf/tile/layout.hpp>
#include <algorithm>
#include <sstream>
#include <string>
#include <vector>

namespace aicf::tile {

/// A grid of labelled cells. Cells of one `group` get one colour.
struct Picture {
  struct Cell {
    std::string label;
    int group = 0;
  };

  std::string title;
  int row_step = 1;  // the elements that one cell spans
  int column_step = 1;
  std::vector<std::vector<Cell>> cells;
};

/// Which banks each 16-byte chunk of a shared tile falls in.
inline Picture picture(const TileLayout& layout) {
  const int chunk = 16 / layout.element_bytes;
  Picture result{"Banks of each 16 bytes in a " + std::to_string(layout.rows) + " x " +
                     std::to_string(layout.columns) + " tile with a " +
                     std::to_string(layout.swizzle_bytes()) + "-byte swizzle",
                 layout.row_major() ? 1 : chunk,
                 layout.row_major() ? chunk : 1,
                 {}};
  for (int row = 0; row < layout.rows; row += result.row_step) {
    auto& cells = result.cells.emplace_back();
    for (int column = 0; column < layout.columns; column += result.column_step) {
      const int bank = layout.bank(row, column);
      cells.push_back({std::to_string(bank) + "-" + std::to_string(bank + 3), bank / 4});
    }
  }
  return result;
}

/// Which thread holds each element of an accumulator, and as which of its values.
inline Picture picture(const AccumulatorLayout& layout) {
  Picture result{"Thread:value of each element in a " + std::to_string(layout.rows) + " x " +
                     std::to_string(layout.columns) + " accumulator",
                 1,
                 1,
                 {}};
  result.cells.assign(layout.rows, std::vector<Picture::Cell>(layout.columns));
  for (int thread = 0; thread < layout.threads(); ++thread) {
    for (int value = 0; value < layout.values_per_thread(); ++value) {
      const Coordinate at = layout.position(thread, value);
      result.cells[at.row][at.column] = {std::to_string(thread) + ":" + std::to_string(value),
                                         thread % 8};
    }
  }
  return result;
}

namespace detail {

/// The labels with a heading for each row and column. Headings have a group of -1.
inline std::vector<std::vector<Picture::Cell>> with_headings(const Picture& picture) {
  std::vector<std::vector<Picture::Cell>> rows{{{"", -1}}};
  for (size_t column = 0; column < picture.cells.at(0).size(); ++column) {
    rows[0].push_back({std::to_string(column * picture.column_step), -1});
  }
  for (const auto& cells : picture.cells) {
    rows.push_back({{std::to_string((rows.size() - 1) * picture.row_step), -1}});
    rows.back().insert(rows.back().end(), cells.begin(), cells.end());
  }
  return rows;
}

}  // namespace detail

inline std::string as_text(const Picture& picture) {
  constexpr size_t kWidth = 8;
  std::string text = picture.title + "\n";
  for (const auto& row : detail::with_headings(picture)) {
    for (const auto& cell : row)
      text += std::string(kWidth - std::min(kWidth, cell.label.size()), ' ') + cell.label;
    text += '\n';
  }
  return text;
}

inline std::string as_svg(const Picture& picture) {
  constexpr size_t kWidth = 46;
  constexpr size_t kHeight = 20;
  const auto rows = detail::with_headings(picture);
  std::ostringstream svg;
  svg << "<svg xmlns='http://www.w3.org/2000/svg' width='"
      << std::max<size_t>(rows[0].size() * kWidth + 8, 440) << "' height='"
      << (rows.size() + 1) * kHeight + 12 << "' font-family='monospace' font-size='11'>\n"
      << "<rect width='100%' height='100%' fill='white'/>\n<text x='8' y='16'>" << picture.title
      << "</text>\n";
  for (size_t row = 0; row < rows.size(); ++row) {
    for (size_t column = 0; column < rows[row].size(); ++column) {
      const auto& [label, group] = rows[row][column];
      const size_t x = column * kWidth;
      const size_t y = (row + 1) * kHeight + 4;
      if (group >= 0) {
        svg << "<rect x='" << x << "' y='" << y << "' width='" << kWidth - 1 << "' height='"
            << kHeight - 1 << "' fill='hsl(" << group * 45 << ",70%,85%)'/>";
      }
      svg << "<text x='" << x + kWidth / 2 << "' y='" << y + 14 << "' text-anchor='middle'>"
          << label << "</text>";
    }
    svg << "\n";
  }
  svg << "</svg>\n";
  return svg.str();
}

}  // namespace aicf::tile
