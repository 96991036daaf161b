if(NOT COMMAND aicf_add_plugin)
  cmake_minimum_required(VERSION 3.22)
  project(aicf_jit LANGUAGES CXX CUDA)
  find_package(aicf REQUIRED)
  find_package(CUDAToolkit REQUIRED)
  find_package(nlohmann_json REQUIRED)
  add_library(aicf_json ALIAS nlohmann_json::nlohmann_json)
  add_library(aicf_toml INTERFACE)  # header-only, and on the compiler's own include path
  add_library(aicf_xxhash INTERFACE)
  target_compile_definitions(aicf_xxhash INTERFACE XXH_INLINE_ALL)
  get_target_property(sdk_include aicf::sdk INTERFACE_INCLUDE_DIRECTORIES)
  get_target_property(base_include aicf::base INTERFACE_INCLUDE_DIRECTORIES)
elseif(AICF_CUDA)
  set(base_include ${PROJECT_SOURCE_DIR}/base/include)
  set(sdk_include ${PROJECT_SOURCE_DIR}/sdk/include)
else()
  return()
endif()

# The headers that kernels may include travel inside the library, so it works wherever it is copied.
file(GLOB sdk_headers CONFIGURE_DEPENDS ${sdk_include}/aicf/tile.cuh ${sdk_include}/aicf/tile/*
     ${sdk_include}/aicf/engine/* ${sdk_include}/aicf/sdk/portable.hpp
     ${base_include}/aicf/base/portable.hpp)
file(GLOB own_headers CONFIGURE_DEPENDS device/*)
add_custom_command(OUTPUT embedded.cpp
  COMMAND ${CMAKE_COMMAND} "-DHEADERS=${sdk_headers};${own_headers}"
          -P ${CMAKE_CURRENT_SOURCE_DIR}/Embed.cmake
  DEPENDS ${sdk_headers} ${own_headers} Embed.cmake VERBATIM)

aicf_add_plugin(jit
  SOURCES plugin.cpp description.cpp signature.cpp linkage.cpp sources.cpp files.cpp
          compiler.cpp disk_cache.cpp kernel.cpp binding.cpp variant.cpp platform.cpp
          tile_arguments.cu ${CMAKE_CURRENT_BINARY_DIR}/embedded.cpp
  LIBRARIES CUDA::cudart_static aicf_json aicf_toml aicf_xxhash ${CMAKE_DL_LIBS})
target_include_directories(jit PRIVATE .)
if(COMMAND aicf_optimise_lightly)
  aicf_optimise_lightly(jit)
endif()

configure_file(export_triton.py ${PROJECT_BINARY_DIR}/share/aicf/export_triton.py COPYONLY)
install(PROGRAMS export_triton.py DESTINATION share/aicf)
