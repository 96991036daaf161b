// Prints two layouts of the tile library. Given a folder, it writes them there as SVG instead,
// which is how the pictures in docs/images are made.
#include <aicf/tile/print.hpp>
#include <fstream>
#include <iostream>

namespace tile = aicf::tile;

int main(int argc, char** argv) try {
  const std::pair<const char*, tile::Picture> pictures[] = {
      {"shared_tile.svg",
       tile::picture(tile::TileLayout{.rows = 16, .columns = 64, .element_bytes = 2})},
      {"accumulator.svg",
       tile::picture(tile::AccumulatorLayout{.rows = 16, .columns = 16, .warps = 1})}};
  for (const auto& [name, picture] : pictures) {
    if (argc < 2) {
      std::cout << tile::as_text(picture) << "\n";
    } else if (!(std::ofstream(std::string(argv[1]) + "/" + name) << tile::as_svg(picture))) {
      throw std::runtime_error(std::string("cannot write ") + name + " in " + argv[1]);
    }
  }
} catch (const std::exception& error) {
  std::cerr << "print_layouts: " << error.what() << "\n";
  return 1;
}
