# Languages, warnings, sanitizers, and a build tree that has the layout of an install.
if(NOT CMAKE_BUILD_TYPE AND NOT CMAKE_CONFIGURATION_TYPES)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "Build type" FORCE)
endif()

set(CMAKE_C_STANDARD 11)
set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)

set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
set(CMAKE_LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib)
set(AICF_PLUGIN_SUBDIR lib/aicf/plugins)
set(CMAKE_BUILD_RPATH_USE_ORIGIN ON)
set(CMAKE_INSTALL_RPATH "$ORIGIN/../lib")
# Otherwise CMake pads the rpath with empty entries, which mean the working directory, and rewrites
# it when installing, which changes a plugin's hash and so makes its timings stale.
set(CMAKE_BUILD_WITH_INSTALL_RPATH ON)

if(AICF_CUDA)
  if(NOT CMAKE_CUDA_COMPILER AND NOT DEFINED ENV{CUDACXX})
    find_program(AICF_NVCC nvcc PATHS ENV CUDA_HOME /usr/local/cuda PATH_SUFFIXES bin)
    if(AICF_NVCC)
      set(CMAKE_CUDA_COMPILER ${AICF_NVCC})
    endif()
  endif()
  if(CMAKE_CUDA_COMPILER OR DEFINED ENV{CUDACXX})
    set(CMAKE_CUDA_ARCHITECTURES ${AICF_CUDA_ARCHITECTURES})
    enable_language(CUDA)
    find_package(CUDAToolkit 12.5)
  endif()
  if(NOT CUDAToolkit_FOUND)
    set(AICF_CUDA OFF)
  endif()
endif()
if(NOT AICF_CUDA)
  message(STATUS "aicf: building without a CUDA toolkit (12.5 or later): the GPU plugins are left out")
endif()

if(MSVC)
  add_compile_options("$<$<COMPILE_LANGUAGE:C,CXX>:/W4;/utf-8;/bigobj;/Zc:preprocessor;/wd5030>")  # 5030: [[gnu::hot]]
else()
  add_compile_options("$<$<COMPILE_LANGUAGE:C,CXX>:-Wall;-Wextra;-Wpedantic;-Wshadow>")
  # GCC 12 reports overlapping copies in std::string's operator+ that cannot happen (GCC bug 105329).
  if(CMAKE_CXX_COMPILER_ID STREQUAL "GNU" AND CMAKE_CXX_COMPILER_VERSION VERSION_LESS 13)
    add_compile_options("$<$<COMPILE_LANGUAGE:CXX>:-Wno-restrict>")
  endif()
  if(AICF_WERROR)
    add_compile_options("$<$<COMPILE_LANGUAGE:C,CXX>:-Werror>"
                        "$<$<COMPILE_LANGUAGE:CUDA>:-Werror=all-warnings>")
  endif()
endif()

if(AICF_SANITIZE)
  add_compile_options(
    "$<$<COMPILE_LANGUAGE:C,CXX>:-fsanitize=${AICF_SANITIZE};-fno-sanitize-recover=all>")
  add_link_options(-fsanitize=${AICF_SANITIZE})
endif()

# For code off the call path, where -O3 would cost build time and gain nothing that a user notices.
function(aicf_optimise_lightly target)
  if(NOT MSVC)
    target_compile_options(${target} PRIVATE $<$<AND:$<CONFIG:Release>,$<COMPILE_LANGUAGE:CXX>>:-O1>)
  endif()
endfunction()

# For a part of libaicf: what a cached call runs through is optimised fully, and the rest lightly.
function(aicf_set_call_path target)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "" "CALL_PATH;SLOW_PATH")
  set_property(SOURCE ${arg_CALL_PATH} PROPERTY SKIP_UNITY_BUILD_INCLUSION ON)
  if(NOT MSVC)
    set_property(SOURCE ${arg_SLOW_PATH} PROPERTY COMPILE_OPTIONS $<$<CONFIG:Release>:-O1>)
    set_property(SOURCE ${arg_CALL_PATH} PROPERTY COMPILE_OPTIONS $<$<CONFIG:Release>:-O2>)
  endif()
  if(CMAKE_EXECUTABLE_FORMAT STREQUAL "ELF")  # calls within the library are direct
    target_compile_options(${target} PRIVATE -fno-semantic-interposition -fvisibility-inlines-hidden)
  endif()
endfunction()

# The command and the tests use the libraries' C++ insides, which on Windows must be exported too.
# Their prefix keeps them apart from aicf.exe's own files there.
function(aicf_export_all_symbols target)
  set_target_properties(${target} PROPERTIES WINDOWS_EXPORT_ALL_SYMBOLS ON PREFIX lib)
  if(MINGW)
    target_link_options(${target} PRIVATE LINKER:--export-all-symbols LINKER:--exclude-libs=ALL)
  endif()
endfunction()

if(WIN32)
  add_compile_definitions(NOMINMAX WIN32_LEAN_AND_MEAN _WIN32_WINNT=0x0A00 _CRT_SECURE_NO_WARNINGS)
endif()
if(MINGW)
  # The compiler's own libraries go beside the programs, as Windows has none of them.
  foreach(name libstdc++-6.dll libgcc_s_seh-1.dll libwinpthread-1.dll)
    execute_process(COMMAND ${CMAKE_CXX_COMPILER} -print-file-name=${name}
                    OUTPUT_VARIABLE library OUTPUT_STRIP_TRAILING_WHITESPACE)
    if(IS_ABSOLUTE "${library}")
      configure_file(${library} ${CMAKE_RUNTIME_OUTPUT_DIRECTORY}/${name} COPYONLY)
      install(FILES ${library} DESTINATION bin)
    endif()
  endforeach()
endif()
