set(CMAKE_LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests/loader/libraries)

add_library(loader_dependency SHARED dependency.c)
set_target_properties(loader_dependency PROPERTIES
  PREFIX lib RUNTIME_OUTPUT_DIRECTORY ${CMAKE_LIBRARY_OUTPUT_DIRECTORY})
set(libraries loader_dependency)
set(kinds alpha beta needs_library)
if(NOT WIN32)  # where a library with a missing symbol cannot be linked
  list(APPEND kinds needs_symbol unruly needs_unruly openmp)
endif()
foreach(kind IN LISTS kinds)
  aicf_add_plugin(loader_${kind} SOURCES fixture.c)
  target_compile_definitions(loader_${kind} PRIVATE NAME="${kind}" FIXTURE_${kind})
  list(APPEND libraries loader_${kind})
endforeach()
target_link_libraries(loader_needs_library PRIVATE loader_dependency)
set_target_properties(loader_needs_library PROPERTIES BUILD_WITH_INSTALL_RPATH ON INSTALL_RPATH $ORIGIN)

set(linux_tests "")
if(NOT WIN32)
  set(linux_tests host_state_test.cpp)
  target_link_options(loader_dependency PRIVATE LINKER:--default-symver)

  target_link_libraries(loader_openmp PRIVATE -Wl,--no-as-needed -l:libgomp.so.1)

  add_library(loader_unruly_library SHARED unruly.c)
  target_link_libraries(loader_unruly_library PRIVATE m)
  target_link_libraries(loader_needs_unruly PRIVATE loader_unruly_library)
  set_target_properties(loader_needs_unruly PROPERTIES BUILD_WITH_INSTALL_RPATH ON
    INSTALL_RPATH $ORIGIN/../lib)
  target_sources(loader_unruly PRIVATE unruly.c)
  target_link_libraries(loader_unruly PRIVATE m)

  # Built as by a plain `g++ -shared`, which exports everything.
  add_library(loader_statics_library SHARED statics.cpp)
  target_compile_definitions(loader_statics_library PRIVATE FUNCTION=from_dependency)
  foreach(kind statics shares_statics)
    add_library(loader_${kind} MODULE fixture.c statics.cpp)
    target_link_libraries(loader_${kind} PRIVATE aicf::abi)
    target_compile_definitions(loader_${kind} PRIVATE NAME="${kind}")
    set_target_properties(loader_${kind} PROPERTIES PREFIX "" BUILD_WITH_INSTALL_RPATH ON
      INSTALL_RPATH $ORIGIN)
    list(APPEND libraries loader_${kind})
  endforeach()
  target_compile_definitions(loader_statics PRIVATE FUNCTION=from_dependency)
  target_compile_definitions(loader_shares_statics PRIVATE FUNCTION=from_plugin)
  target_link_libraries(loader_shares_statics PRIVATE loader_statics_library)
endif()

aicf_add_test(loader
  SOURCES copy_test.cpp descriptor_test.cpp discovery_test.cpp library_test.cpp manifest_test.cpp
          ${linux_tests}
  LIBRARIES aicf_loader aicf_formats aicf_platform aicf_ops aicf_test_process
  DEPENDS ${libraries} cpu)
