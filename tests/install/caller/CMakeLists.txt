cmake_minimum_required(VERSION 3.22)
project(a_caller LANGUAGES CXX)

find_package(aicf 0.1 REQUIRED)
add_executable(caller main.cpp)
target_link_libraries(caller PRIVATE aicf::aicf aicf::harness)
