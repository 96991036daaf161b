add_library(aicf_test_main OBJECT main.cpp)
target_link_libraries(aicf_test_main PUBLIC aicf_doctest)

add_library(aicf_test_process STATIC support/process.cpp)
target_include_directories(aicf_test_process PRIVATE ${CMAKE_CURRENT_SOURCE_DIR} ${PROJECT_SOURCE_DIR})
target_link_libraries(aicf_test_process PRIVATE aicf::base)
aicf_optimise_lightly(aicf_test_process)

set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests/bin)
set(CMAKE_BUILD_WITH_INSTALL_RPATH OFF)  # nothing here is installed

# aicf_add_test(NAME SOURCES file... [LIBRARIES target...] [DEPENDS target...] [GPU] [LONG])
#
# One doctest suite, built as tests/bin/NAME_test. A GPU suite has the label "gpu", and ctest shows
# it as skipped where there is no GPU. With LONG, the cases of doctest's suite "long" are a test of
# their own, NAME_long, which the slow builds leave out.
function(aicf_add_test name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "GPU;LONG" "" "SOURCES;LIBRARIES;DEPENDS")
  add_executable(${name}_test ${arg_SOURCES})
  target_link_libraries(${name}_test PRIVATE aicf_test_main aicf::sdk ${arg_LIBRARIES} ${CMAKE_DL_LIBS})
  target_include_directories(${name}_test PRIVATE ${PROJECT_SOURCE_DIR}/tests ${PROJECT_SOURCE_DIR})
  if(NOT MSVC)  # optimising test code costs more time than it saves
    target_compile_options(${name}_test PRIVATE $<$<COMPILE_LANGUAGE:CXX>:-O0>)
  endif()
  if(arg_DEPENDS)
    add_dependencies(${name}_test ${arg_DEPENDS})
  endif()
  set(command ${name}_test)
  if(arg_GPU)
    list(APPEND command --needs-gpu)
  endif()
  set(tests ${name})
  if(arg_LONG)
    add_test(NAME ${name}_long COMMAND ${command} --test-suite=long)
    set_tests_properties(${name}_long PROPERTIES COST 100)  # the longest start first
    list(APPEND tests ${name}_long)
    list(APPEND command --test-suite-exclude=long)
  endif()
  add_test(NAME ${name} COMMAND ${command})
  foreach(test IN LISTS tests)
    set_tests_properties(${test} PROPERTIES TIMEOUT 900 SKIP_RETURN_CODE 77
      ENVIRONMENT AICF_CACHE_DIR=${PROJECT_BINARY_DIR}/tests/cache/${test})
    if(arg_GPU)
      set_tests_properties(${test} PROPERTIES LABELS gpu)
    endif()
    if(CMAKE_HOST_WIN32)
      set_property(TEST ${test} PROPERTY
        ENVIRONMENT_MODIFICATION PATH=path_list_prepend:${PROJECT_BINARY_DIR}/bin)
    endif()
  endforeach()
endfunction()

# aicf_add_python_test(NAME SCRIPT [ARGUMENT...])
#
# A script that the python3 on ctest's PATH runs. It exits with 77 to be shown as skipped. Most
# are written for Linux alone.
find_program(AICF_PYTHON python3)
function(aicf_add_python_test name script)
  add_test(NAME ${name} COMMAND python3 -B ${CMAKE_CURRENT_SOURCE_DIR}/${script} ${ARGN})
  set_tests_properties(${name} PROPERTIES TIMEOUT 900 SKIP_RETURN_CODE 77
    ENVIRONMENT AICF_CACHE_DIR=${PROJECT_BINARY_DIR}/tests/cache/${name})
  if(NOT AICF_PYTHON OR (WIN32 AND NOT name MATCHES "^cli_(dispatch|gate)$"))
    set_tests_properties(${name} PROPERTIES DISABLED ON)
  endif()
endfunction()

file(GLOB suites CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} */CMakeLists.txt)
if(WIN32)  # these test an install on Linux, or arithmetic that is for GPUs
  list(FILTER suites EXCLUDE REGEX "^(author|install|streaming|tile)/")
endif()
foreach(suite IN LISTS suites)
  cmake_path(GET suite PARENT_PATH folder)
  add_subdirectory(${folder})
endforeach()
