# A toolchain that builds for Windows on Linux, and runs the tests under Wine.
set(CMAKE_SYSTEM_NAME Windows)
set(CMAKE_SYSTEM_PROCESSOR AMD64)
set(CMAKE_C_COMPILER x86_64-w64-mingw32-gcc-posix)
set(CMAKE_CXX_COMPILER x86_64-w64-mingw32-g++-posix)
set(CMAKE_CROSSCOMPILING_EMULATOR wine)

# The header-only dependencies are the host's. They are linked into a folder of their own, since
# /usr/include also holds the host's C library.
set(host_headers ${CMAKE_BINARY_DIR}/host)
get_property(is_trial GLOBAL PROPERTY IN_TRY_COMPILE)
if(NOT is_trial)
  file(MAKE_DIRECTORY ${host_headers}/include)
  foreach(name boost CLI doctest fmt nlohmann toml++ xxhash.h)
    file(CREATE_LINK /usr/include/${name} ${host_headers}/include/${name} SYMBOLIC)
  endforeach()
endif()
list(APPEND CMAKE_FIND_ROOT_PATH ${host_headers} /usr/x86_64-w64-mingw32)
set(CMAKE_INCLUDE_PATH /include)
set(CMAKE_FIND_ROOT_PATH_MODE_INCLUDE ONLY)
set(CMAKE_FIND_ROOT_PATH_MODE_LIBRARY ONLY)
