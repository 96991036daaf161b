# Each folder here holds one op, or a few that share their code. Its op.cpp defines add_ops.
file(GLOB sources CONFIGURE_DEPENDS */*.cpp)
file(GLOB folders CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} */op.cpp)
list(TRANSFORM folders REPLACE "/op.cpp$" "")
set(declarations "")
set(calls "")
foreach(folder IN LISTS folders)
  string(APPEND declarations "namespace ${folder} { void add_ops(OpList& ops); }\n")
  string(APPEND calls " ${folder}::add_ops(*ops);")
endforeach()
configure_file(builtin.cpp.in builtin.cpp @ONLY)

add_library(aicf_ops OBJECT ${sources} ${CMAKE_CURRENT_BINARY_DIR}/builtin.cpp)
target_include_directories(aicf_ops PUBLIC $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}>)
target_link_libraries(aicf_ops PRIVATE aicf::sdk PUBLIC aicf::abi)
# Each folder has a namespace, and would else compile the same parser again.
get_target_property(all_sources aicf_ops SOURCES)
set_property(SOURCE ${all_sources} PROPERTY UNITY_GROUP all)
list(FILTER sources EXCLUDE REGEX "/op.cpp$")  # which leaves the longest references
set_property(SOURCE ${sources} PROPERTY SKIP_UNITY_BUILD_INCLUSION ON)
if(NOT MSVC)  # the checker waits for the references, so they are optimised in every build
  target_compile_options(aicf_ops PRIVATE -O2 -ftree-vectorize)
endif()
