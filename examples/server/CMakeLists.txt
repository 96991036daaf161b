if(NOT COMMAND aicf_add_plugin)  # built alone, against an installed aicf
  cmake_minimum_required(VERSION 3.22)
  project(server LANGUAGES CXX)
  find_package(aicf REQUIRED)
endif()

add_executable(server_loop server.cpp)
target_link_libraries(server_loop PRIVATE aicf::aicf)

# Two builds of the plugin my_gemm.
aicf_add_plugin(my_gemm_slow SOURCES my_gemm.cpp)
aicf_add_plugin(my_gemm_fast SOURCES my_gemm.cpp)
target_compile_definitions(my_gemm_fast PRIVATE BY_ROWS)
