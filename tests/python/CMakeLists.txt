if(NOT AICF_PYTHON_PACKAGE)
  return()
endif()

set(CMAKE_LIBRARY_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})
foreach(build 1 2)
  aicf_add_plugin(probe_${build} SOURCES probe.cpp)
  target_compile_definitions(probe_${build} PRIVATE BUILD=${build})
  aicf_optimise_lightly(probe_${build})
endforeach()

find_package(Python REQUIRED COMPONENTS Interpreter)
add_test(NAME python
  COMMAND ${Python_EXECUTABLE} -m pytest -q -rs -p no:cacheprovider ${CMAKE_CURRENT_SOURCE_DIR})
set_tests_properties(python PROPERTIES COST 200 TIMEOUT 1800
  ENVIRONMENT PYTHONPATH=${PROJECT_BINARY_DIR}/python)
