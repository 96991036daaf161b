set(call_path
  api/functions.cpp model/device.cpp model/launcher.cpp model/overlap.cpp
  dispatch/call_key.cpp dispatch/dispatcher.cpp dispatch/explicit_plan.cpp
  dispatch/memory_check.cpp dispatch/ready_call.cpp dispatch/thread_cache.cpp)
file(GLOB slow_path CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} */*.cpp)
list(REMOVE_ITEM slow_path ${call_path})

add_library(aicf SHARED ${call_path} ${slow_path})
add_library(aicf::aicf ALIAS aicf)
set_target_properties(aicf PROPERTIES SOVERSION 1)
target_compile_features(aicf INTERFACE cxx_std_20)
target_compile_definitions(aicf PRIVATE AICF_BUILDING_LIBRARY)
set_property(SOURCE api/functions.cpp gate/build.cpp PROPERTY COMPILE_DEFINITIONS AICF_VERSION="${PROJECT_VERSION}")
target_include_directories(aicf PUBLIC
  $<BUILD_INTERFACE:${CMAKE_CURRENT_SOURCE_DIR}/include> $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}>
  $<INSTALL_INTERFACE:include>)
# As in an install, a caller that links a plugin in finds the SDK too.
target_include_directories(aicf INTERFACE $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/sdk/include>)
target_link_libraries(aicf
  PUBLIC aicf::abi $<BUILD_INTERFACE:aicf::base>
  PRIVATE aicf_platform aicf_formats aicf_loader aicf_ops aicf_fmt aicf_xxhash Threads::Threads ${CMAKE_DL_LIBS})

# NVTX is a set of headers, so it adds nothing to what the library needs at run time.
find_path(AICF_NVTX_INCLUDE_DIR nvtx3/nvToolsExt.h HINTS ${CUDAToolkit_INCLUDE_DIRS})
if(AICF_NVTX_INCLUDE_DIR)
  target_include_directories(aicf SYSTEM PRIVATE ${AICF_NVTX_INCLUDE_DIR})
  set_property(SOURCE model/launcher.cpp PROPERTY COMPILE_DEFINITIONS AICF_HAS_NVTX)
endif()

aicf_set_call_path(aicf CALL_PATH ${call_path} SLOW_PATH ${slow_path})
if(CMAKE_EXECUTABLE_FORMAT STREQUAL "ELF")
  # It is never unloaded, since its thread may still be running.
  target_link_options(aicf PRIVATE LINKER:-Bsymbolic-functions LINKER:-z,nodelete
    LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/api/exports.map)
  set_property(TARGET aicf PROPERTY LINK_DEPENDS ${CMAKE_CURRENT_SOURCE_DIR}/api/exports.map)
endif()

aicf_export_all_symbols(aicf)

install(TARGETS aicf EXPORT aicf RUNTIME DESTINATION bin LIBRARY DESTINATION lib ARCHIVE DESTINATION lib)
install(DIRECTORY include/ DESTINATION include)
