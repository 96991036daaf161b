if(WIN32)
  set(system windows)
else()
  set(system linux)
endif()

set(call_path
  api.cpp cuda/driver.cpp device.cpp launcher.cpp overlap.cpp
  dispatch/call_key.cpp dispatch/dispatcher.cpp dispatch/explicit_plan.cpp dispatch/lane.cpp
  dispatch/memory_check.cpp dispatch/ready_call.cpp)
set(slow_path
  barrier.cpp deferred.cpp gpu_plugin.cpp contest.cpp context.cpp inference.cpp log.cpp op.cpp problem.cpp problem_key.cpp
  line_format.cpp registry.cpp request.cpp selection.cpp variant.cpp
  cuda/capture.cpp cuda/objects.cpp
  dispatch/counters.cpp dispatch/graph_hold.cpp dispatch/janitor.cpp dispatch/outgoing.cpp
  dispatch/plan_cache.cpp dispatch/plan_table.cpp dispatch/planner.cpp dispatch/recorder.cpp
  dispatch/fence.cpp dispatch/gpu_pool.cpp dispatch/record_file.cpp dispatch/workspace.cpp
  dispatch/workspace_supply.cpp
  gate/bucket.cpp gate/build.cpp gate/examiner.cpp gate/gate.cpp gate/ledger.cpp gate/request.cpp
  gate/trust.cpp gate/verdict.cpp gate/verdict_store.cpp gate/verifier.cpp
  live/manifest_file.cpp live/source.cpp live/watcher.cpp
  platform/child.cpp platform/child_${system}.cpp platform/locked_file.cpp
  platform/locked_file_${system}.cpp platform/process.cpp platform/system_${system}.cpp
  platform/ticker.cpp
  tuning/cache.cpp tuning/entry.cpp tuning/nearest.cpp tuning/table.cpp)

add_library(aicf SHARED ${call_path} ${slow_path})
add_library(aicf::aicf ALIAS aicf)
set_target_properties(aicf PROPERTIES SOVERSION 1)
target_compile_features(aicf INTERFACE cxx_std_20)
target_compile_definitions(aicf PRIVATE AICF_BUILDING_LIBRARY)
set_property(SOURCE api.cpp gate/build.cpp PROPERTY COMPILE_DEFINITIONS AICF_VERSION="${PROJECT_VERSION}")
set_property(SOURCE device.cpp PROPERTY COMPILE_DEFINITIONS
  AICF_BUNDLED_CUDA_MAJOR=$<IF:$<BOOL:${AICF_CUDA}>,${CUDAToolkit_VERSION_MAJOR},0>)
target_include_directories(aicf PUBLIC
  $<BUILD_INTERFACE:${CMAKE_CURRENT_SOURCE_DIR}/include> $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}>
  $<INSTALL_INTERFACE:include>)
target_link_libraries(aicf
  PUBLIC aicf::abi $<BUILD_INTERFACE:aicf::sdk>
  PRIVATE aicf_formats aicf_loader aicf_ops aicf_fmt aicf_xxhash Threads::Threads ${CMAKE_DL_LIBS})

# NVTX is a set of headers, so it adds nothing to what the library needs at run time.
find_path(AICF_NVTX_INCLUDE_DIR nvtx3/nvToolsExt.h HINTS ${CUDAToolkit_INCLUDE_DIRS})
if(AICF_NVTX_INCLUDE_DIR)
  target_include_directories(aicf SYSTEM PRIVATE ${AICF_NVTX_INCLUDE_DIR})
  set_property(SOURCE launcher.cpp PROPERTY COMPILE_DEFINITIONS AICF_HAS_NVTX)
endif()

set_property(SOURCE ${call_path} platform/process.cpp PROPERTY SKIP_UNITY_BUILD_INCLUSION ON)
if(NOT MSVC)
  set_property(SOURCE ${slow_path} PROPERTY COMPILE_OPTIONS $<$<CONFIG:Release>:-O1>)
  set_property(SOURCE ${call_path} PROPERTY COMPILE_OPTIONS $<$<CONFIG:Release>:-O2>)
endif()
if(CMAKE_EXECUTABLE_FORMAT STREQUAL "ELF")
  # Calls within the library are direct. It is never unloaded, since its thread may still be running.
  target_compile_options(aicf PRIVATE -fno-semantic-interposition -fvisibility-inlines-hidden)
  target_link_options(aicf PRIVATE LINKER:-Bsymbolic-functions LINKER:-z,nodelete
    LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/exports.map)
  set_property(TARGET aicf PROPERTY LINK_DEPENDS ${CMAKE_CURRENT_SOURCE_DIR}/exports.map)
endif()

aicf_export_all_symbols(aicf)

install(TARGETS aicf EXPORT aicf RUNTIME DESTINATION bin LIBRARY DESTINATION lib ARCHIVE DESTINATION lib)
install(DIRECTORY include/ DESTINATION include)
