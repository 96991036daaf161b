#include "cli/plugin_source.hpp"

#include <fmt/core.h>

#include <aicf/base/path.hpp>
#include <aicf/base/text.hpp>

#include "cli/terminal.hpp"
#include "core/api/installation.hpp"
#include "formats/error.hpp"
#include "harness/check/targets.hpp"
#include "loader/file_state.hpp"
#include "platform/child.hpp"
#include "platform/file.hpp"

namespace aicf::cli {
namespace {

constexpr uint64_t kLargestSource = 16 << 20;

constexpr const char* kProject = R"(cmake_minimum_required(VERSION 3.22)
if(NOT DEFINED ENV{CUDACXX})
  find_program(CMAKE_CUDA_COMPILER nvcc PATHS ENV CUDA_HOME /usr/local/cuda PATH_SUFFIXES bin)
endif()
project(plugin LANGUAGES CXX CUDA)
find_package(aicf REQUIRED)
aicf_add_plugin(plugin SOURCES "${SOURCE}" CUDA_ARCHITECTURES ${ARCHITECTURES})
)";

void run_cmake(std::vector<std::string> arguments, const std::string& source) {
  arguments.insert(arguments.begin(), {"/usr/bin/env", "cmake"});
  platform::Child cmake({arguments});
  std::string output;
  while (cmake.read_into(output) || !cmake.end()) continue;
  if (cmake.end()->clean()) return;
  throw base::Error(AICF_ERROR, fmt::format("{} does not build\n{}", source, base::trim(output)));
}

}  // namespace

bool is_plugin_source(const std::string& path) {
  return path.ends_with(".cu") &&
         platform::read_file(path, kLargestSource).find("AICF_DEFINE_PLUGIN") != std::string::npos;
}

std::string build_plugin(const std::string& source) {
  const std::string file = platform::absolute_path(source);
  const std::string cache = harness::cache_folder_for({});
  if (cache.empty()) formats::reject("there is no cache folder to build in; set AICF_CACHE_DIR");
  const std::string folder =
      fmt::format("{}/builds/{:016x}", cache, loader::hash_bytes(file + core::install_prefix()));
  std::filesystem::create_directories(base::to_path(folder));
  if (loader::hash_contents(folder + "/CMakeLists.txt") != loader::hash_bytes(kProject)) {
    platform::write_file(folder + "/CMakeLists.txt", kProject);
  }
  // The tile library's umbrella header brings in wgmma.
  const bool is_for_hopper =
      platform::read_file(file, kLargestSource).find("<aicf/tile.cuh>") != std::string::npos;
  warn("building " + source);
  run_cmake({"-S", folder, "-B", folder + "/build", "-DCMAKE_BUILD_TYPE=Release",
             "-DSOURCE=" + file, "-DCMAKE_PREFIX_PATH=" + core::install_prefix(),
             std::string("-DARCHITECTURES=") + (is_for_hopper ? "90a" : "")},
            source);
  run_cmake({"--build", folder + "/build"}, source);
  return folder + "/build/plugin.so";
}

}  // namespace aicf::cli
