if(WIN32)
  set(system windows)
else()
  set(system linux)
endif()

set(call_path cuda/driver.cpp)
set(slow_path
  address_range.cpp child.cpp child_${system}.cpp environment_${system}.cpp file.cpp
  locked_file.cpp locked_file_${system}.cpp parallel.cpp process.cpp system_${system}.cpp
  ticker.cpp cuda/capture.cpp cuda/objects.cpp)

add_library(aicf_platform OBJECT ${call_path} ${slow_path})
target_include_directories(aicf_platform PUBLIC ${PROJECT_SOURCE_DIR})
target_link_libraries(aicf_platform
  PUBLIC aicf::base PRIVATE aicf_fmt Threads::Threads ${CMAKE_DL_LIBS})
set_property(SOURCE process.cpp PROPERTY SKIP_UNITY_BUILD_INCLUSION ON)
aicf_set_call_path(aicf_platform CALL_PATH ${call_path} SLOW_PATH ${slow_path})
