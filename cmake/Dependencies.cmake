# Third-party libraries. All are used through their headers, so that what we build needs none of
# them at run time.
find_package(Threads REQUIRED)

set(missing_headers "")
set(missing_packages "")

# Defines the target aicf_NAME for a library of which `header` is one file, or notes it as missing.
function(aicf_header_library name header package)
  find_path(AICF_${name}_INCLUDE_DIR ${header})
  if(NOT AICF_${name}_INCLUDE_DIR)
    set(missing_headers ${missing_headers} <${header}> PARENT_SCOPE)
    set(missing_packages ${missing_packages} ${package} PARENT_SCOPE)
    return()
  endif()
  add_library(aicf_${name} INTERFACE IMPORTED GLOBAL)
  target_include_directories(aicf_${name} INTERFACE ${AICF_${name}_INCLUDE_DIR})
  target_compile_definitions(aicf_${name} INTERFACE ${ARGN})
endfunction()

aicf_header_library(boost_dll boost/dll/shared_library.hpp libboost-dev BOOST_DLL_USE_STD_FS)
aicf_header_library(cli11 CLI/CLI.hpp libcli11-dev)
aicf_header_library(fmt_headers fmt/format.h libfmt-dev)
aicf_header_library(json nlohmann/json.hpp nlohmann-json3-dev)
aicf_header_library(toml_headers toml++/toml.h libtomlplusplus-dev TOML_HEADER_ONLY=0)
# At -Og, GCC cannot honour xxHash's always_inline.
aicf_header_library(xxhash xxhash.h libxxhash-dev XXH_INLINE_ALL
                    $<$<CONFIG:Debug>:XXH_NO_INLINE_HINTS=1>)
if(AICF_TESTS)
  aicf_header_library(doctest doctest/doctest.h doctest-dev DOCTEST_CONFIG_SUPER_FAST_ASSERTS)
endif()
if(AICF_PYTHON_PACKAGE)
  find_package(Python 3.10 REQUIRED COMPONENTS Interpreter
               OPTIONAL_COMPONENTS Development.Module ${SKBUILD_SABI_COMPONENT})
  if(NOT Python_Development.Module_FOUND)
    list(APPEND missing_headers <Python.h>)
    list(APPEND missing_packages python${Python_VERSION_MAJOR}.${Python_VERSION_MINOR}-dev)
  endif()
endif()

# All at once, so that one attempt tells what to install.
if(missing_packages)
  list(JOIN missing_headers ", " headers)
  list(JOIN missing_packages " " packages)
  message(FATAL_ERROR "These headers were not found: ${headers}. On Debian and Ubuntu, run:\n"
                      "  sudo apt install ${packages}\n")
endif()

# toml++'s parser is slow to compile, so it is compiled once.
add_library(aicf_toml STATIC ${CMAKE_CURRENT_LIST_DIR}/toml.cpp)
target_link_libraries(aicf_toml PUBLIC aicf_toml_headers)
aicf_optimise_lightly(aicf_toml)

# So is fmt, which saves seconds in each file that uses it. What has to be instantiated differs
# between its major versions, and the others stay header-only.
file(STRINGS ${AICF_fmt_headers_INCLUDE_DIR}/fmt/core.h fmt_9 REGEX "define FMT_VERSION 9....$")
if(fmt_9)
  add_library(aicf_fmt STATIC ${CMAKE_CURRENT_LIST_DIR}/fmt9.cpp)
  target_link_libraries(aicf_fmt PUBLIC aicf_fmt_headers)
else()
  add_library(aicf_fmt INTERFACE IMPORTED GLOBAL)
  target_link_libraries(aicf_fmt INTERFACE aicf_fmt_headers)
  target_compile_definitions(aicf_fmt INTERFACE FMT_HEADER_ONLY)
endif()
