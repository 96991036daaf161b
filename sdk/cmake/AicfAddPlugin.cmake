include_guard(GLOBAL)

if(CMAKE_VERSION VERSION_LESS 3.25.2)  # these do not know how to ask nvcc for C++20
  set(CMAKE_CUDA20_STANDARD_COMPILE_OPTION -std=c++20 CACHE INTERNAL "")
  set(CMAKE_CUDA20_EXTENSION_COMPILE_OPTION -std=c++20 CACHE INTERNAL "")
endif()

# aicf_add_plugin(NAME SOURCES file... [LIBRARIES target...] [CUDA_ARCHITECTURES arch...] [TUNED])
#
# Builds the plugin library NAME.so (NAME.dll on Windows) as the target NAME, from C, C++ or CUDA
# sources. It exports aicf_plugin_entry alone and links the CUDA runtime statically, so that it loads
# without a driver and unloads for real.
#
#   CUDA_ARCHITECTURES  As CMake spells them, and 90a for wgmma. The default is
#                       AICF_CUDA_ARCHITECTURES, or else "80-real;90".
#   TUNED               The build fails if a kernel spills registers or its wgmma is serialised.
function(aicf_add_plugin name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "TUNED" "" "SOURCES;LIBRARIES;CUDA_ARCHITECTURES")
  if(arg_UNPARSED_ARGUMENTS OR NOT arg_SOURCES)
    message(FATAL_ERROR "Usage: aicf_add_plugin(NAME SOURCES file... [LIBRARIES target...] "
                        "[CUDA_ARCHITECTURES arch...] [TUNED])")
  endif()

  add_library(${name} MODULE ${arg_SOURCES})
  target_link_libraries(${name} PRIVATE aicf::sdk ${arg_LIBRARIES})
  set_target_properties(${name} PROPERTIES
    PREFIX ""
    C_STANDARD 11
    CXX_STANDARD 20
    CUDA_STANDARD 20
    C_VISIBILITY_PRESET hidden
    CXX_VISIBILITY_PRESET hidden
    CUDA_VISIBILITY_PRESET hidden
    VISIBILITY_INLINES_HIDDEN ON
    CUDA_RUNTIME_LIBRARY Static)

  # Hidden visibility alone leaves STB_GNU_UNIQUE symbols, and those keep a library loaded for good.
  if(CMAKE_EXECUTABLE_FORMAT STREQUAL "ELF")
    target_link_options(${name} PRIVATE
      "LINKER:--version-script=${CMAKE_CURRENT_FUNCTION_LIST_DIR}/plugin.map")
  endif()
  if(AICF_BUNDLING)
    aicf_record_build_id(${name})
  endif()

  if(arg_LIBRARIES MATCHES "CUDA::(cudart|cublas)")
    target_compile_definitions(${name} PRIVATE AICF_CUDA_MAJOR=${CUDAToolkit_VERSION_MAJOR})
  elseif(CMAKE_CUDA_COMPILER_VERSION MATCHES "^[0-9]+")
    set(has_kernels "$<BOOL:$<FILTER:$<TARGET_PROPERTY:SOURCES>,INCLUDE,[.]cu$>>")
    target_compile_definitions(${name} PRIVATE $<${has_kernels}:AICF_CUDA_MAJOR=${CMAKE_MATCH_0}>)
  endif()

  if(NOT arg_CUDA_ARCHITECTURES)
    set(arg_CUDA_ARCHITECTURES ${AICF_CUDA_ARCHITECTURES})
  endif()
  if(NOT arg_CUDA_ARCHITECTURES)
    set(arg_CUDA_ARCHITECTURES 80-real 90)
  endif()
  set(cuda_options --expt-relaxed-constexpr)
  if("90a" IN_LIST arg_CUDA_ARCHITECTURES)  # CMake 3.25 does not know it
    list(REMOVE_ITEM arg_CUDA_ARCHITECTURES 90a)
    list(APPEND cuda_options "-gencode=arch=compute_90a,code=sm_90a")
  endif()
  if(NOT arg_CUDA_ARCHITECTURES)
    set(arg_CUDA_ARCHITECTURES OFF)
  endif()
  set_target_properties(${name} PROPERTIES CUDA_ARCHITECTURES "${arg_CUDA_ARCHITECTURES}")

  if(arg_TUNED)
    list(APPEND cuda_options -Xptxas=--warn-on-spills)
    set(launcher ${CMAKE_COMMAND} -P ${CMAKE_CURRENT_FUNCTION_LIST_DIR}/CompileTuned.cmake --
                 ${CMAKE_CUDA_COMPILER_LAUNCHER})
    set_target_properties(${name} PROPERTIES CUDA_COMPILER_LAUNCHER "${launcher}")
  endif()
  target_compile_options(${name} PRIVATE "$<$<COMPILE_LANGUAGE:CUDA>:${cuda_options}>")
endfunction()
