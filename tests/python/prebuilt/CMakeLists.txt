# Stands in for the top CMakeLists.txt, so that a wheel is packed from a finished build folder by
# that folder's own install rules, and nothing is compiled again.
cmake_minimum_required(VERSION 3.22)
project(prebuilt NONE)
install(SCRIPT ${BUILD}/cmake_install.cmake ALL_COMPONENTS)
