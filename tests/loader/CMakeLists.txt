set(CMAKE_LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests/loader/libraries)

add_library(loader_dependency SHARED dependency.c)
set_target_properties(loader_dependency PROPERTIES
  PREFIX lib RUNTIME_OUTPUT_DIRECTORY ${CMAKE_LIBRARY_OUTPUT_DIRECTORY})
set(libraries loader_dependency)
set(kinds alpha beta needs_library)
if(NOT WIN32)  # where a library with a missing symbol cannot be linked
  list(APPEND kinds needs_symbol)
endif()
foreach(kind IN LISTS kinds)
  aicf_add_plugin(loader_${kind} SOURCES fixture.c)
  target_compile_definitions(loader_${kind} PRIVATE NAME="${kind}" FIXTURE_${kind})
  list(APPEND libraries loader_${kind})
endforeach()
target_link_libraries(loader_needs_library PRIVATE loader_dependency)
set_target_properties(loader_needs_library PROPERTIES BUILD_WITH_INSTALL_RPATH ON INSTALL_RPATH $ORIGIN)

aicf_add_test(loader
  SOURCES descriptor_test.cpp discovery_test.cpp library_test.cpp manifest_test.cpp
  LIBRARIES aicf_loader aicf_formats aicf_test_process
  DEPENDS ${libraries} cpu)
