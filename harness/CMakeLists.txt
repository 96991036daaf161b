# The checker, the timer and the tuner. Like libaicf, it links no CUDA library.
file(GLOB sources CONFIGURE_DEPENDS data/*.cpp check/*.cpp gate/*.cpp race/*.cpp watch/*.cpp)
add_library(aicf_harness SHARED ${sources})
add_library(aicf::harness ALIAS aicf_harness)
set_target_properties(aicf_harness PROPERTIES EXPORT_NAME harness)
target_include_directories(aicf_harness PUBLIC
  $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}>
  $<BUILD_INTERFACE:${CMAKE_CURRENT_SOURCE_DIR}/include>
  $<INSTALL_INTERFACE:include>)
target_link_libraries(aicf_harness
  PUBLIC aicf
  PRIVATE aicf_fmt aicf_json Threads::Threads ${CMAKE_DL_LIBS})

file(GLOB hot_sources data/*.cpp)
set_source_files_properties(${hot_sources} PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
if(NOT MSVC)  # only data/ has hot loops, and optimising the checker would double its build time
  set_source_files_properties(${hot_sources} PROPERTIES COMPILE_OPTIONS $<$<CONFIG:Debug>:-O2>)
  file(GLOB cold_sources check/*.cpp gate/*.cpp watch/*.cpp)
  set_source_files_properties(${cold_sources} PROPERTIES COMPILE_OPTIONS -Og)
  file(GLOB race_sources race/*.cpp)
  set_source_files_properties(${race_sources} PROPERTIES COMPILE_OPTIONS -O1)
endif()

aicf_export_all_symbols(aicf_harness)

install(TARGETS aicf_harness EXPORT aicf)
install(DIRECTORY include/ DESTINATION include OPTIONAL)
