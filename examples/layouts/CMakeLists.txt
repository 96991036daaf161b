if(NOT COMMAND aicf_add_plugin)
  cmake_minimum_required(VERSION 3.22)
  project(layouts LANGUAGES CXX)
  find_package(aicf REQUIRED)
endif()

add_executable(print_layouts layouts.cpp)
target_compile_features(print_layouts PRIVATE cxx_std_20)
target_link_libraries(print_layouts PRIVATE aicf::sdk)
