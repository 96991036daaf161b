set(CMAKE_LIBRARY_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})
set(abi_headers ${PROJECT_SOURCE_DIR}/abi/include)

# Each C header compiles alone, as C11 and as C++11 and 20, and every field and constant is in place.
foreach(header abi builtin_ops aicf tune)
  foreach(suffix c cpp)
    file(CONFIGURE OUTPUT ${header}_alone.${suffix} CONTENT "#include <aicf/${header}.h>\n")
    list(APPEND alone_${suffix} ${CMAKE_CURRENT_BINARY_DIR}/${header}_alone.${suffix})
  endforeach()
endforeach()
file(CONFIGURE OUTPUT layout.cpp CONTENT "#include \"${CMAKE_CURRENT_SOURCE_DIR}/layout.c\"\n")
add_library(abi_layout OBJECT layout.c ${CMAKE_CURRENT_BINARY_DIR}/layout.cpp ${alone_c} ${alone_cpp})
add_library(abi_old_cxx OBJECT ${alone_cpp})
set_target_properties(abi_old_cxx PROPERTIES CXX_STANDARD 11)

add_library(abi_probe MODULE probe.c)
if(NOT WIN32)
  target_compile_options(abi_probe PRIVATE -g2 -O0 -fno-sanitize=all)
endif()

foreach(target abi_layout abi_old_cxx abi_probe)
  target_include_directories(${target} PRIVATE
    ${abi_headers} ${PROJECT_SOURCE_DIR}/core/include ${PROJECT_SOURCE_DIR}/harness/include)
  set_target_properties(${target} PROPERTIES C_EXTENSIONS OFF PREFIX "")
endforeach()

# abidiff sees what the table cannot: a type, a function's signature, or a field that is new.
find_program(AICF_ABIDIFF abidiff)
add_test(NAME abidiff COMMAND abidiff --harmless --leaf-changes-only --no-architecture
                              ${CMAKE_CURRENT_SOURCE_DIR}/description.abi $<TARGET_FILE:abi_probe>)
if(WIN32 OR NOT AICF_ABIDIFF)
  set_tests_properties(abidiff PROPERTIES DISABLED ON)
endif()
add_custom_target(abi_description
  COMMAND abidw --no-corpus-path --no-comp-dir-path --no-show-locs --short-locs --no-elf-needed
          --no-architecture --type-id-style hash
          --out-file ${CMAKE_CURRENT_SOURCE_DIR}/description.abi $<TARGET_FILE:abi_probe>)

set(plugins cpu)
foreach(kind frozen shorter longer)
  add_library(abi_${kind} MODULE v1_0/plugin.c)
  string(TOUPPER ${kind} macro)
  target_compile_definitions(abi_${kind} PRIVATE ${macro})
  target_include_directories(abi_${kind} PRIVATE v1_0)
  set_target_properties(abi_${kind} PROPERTIES PREFIX "")
  list(APPEND plugins abi_${kind})
endforeach()

aicf_add_test(abi SOURCES compatibility_test.cpp LIBRARIES aicf DEPENDS ${plugins})

if(CMAKE_CXX_COMPILER_ID STREQUAL "GNU")
  find_program(AICF_OTHER_CC clang)
  find_program(AICF_OTHER_CXX clang++)
else()
  find_program(AICF_OTHER_CC gcc)
  find_program(AICF_OTHER_CXX g++)
endif()
if(AICF_OTHER_CC AND AICF_OTHER_CXX AND NOT WIN32)
  set(flags -shared -fPIC -I${abi_headers} -MD -MF)
  add_custom_command(OUTPUT abi_other_c.so DEPFILE abi_other_c.d
    COMMAND ${AICF_OTHER_CC} -std=c11 -O2 ${flags} abi_other_c.d -o abi_other_c.so
            ${CMAKE_CURRENT_SOURCE_DIR}/v1_0/plugin.c)
  add_custom_command(OUTPUT abi_other_cxx.so DEPFILE abi_other_cxx.d
    COMMAND ${AICF_OTHER_CXX} -std=c++20 ${flags} abi_other_cxx.d -o abi_other_cxx.so
            -I${PROJECT_SOURCE_DIR}/base/include -I${PROJECT_SOURCE_DIR}/sdk/include
            ${CMAKE_CURRENT_SOURCE_DIR}/sdk_plugin.cpp)
  target_sources(abi_test PRIVATE abi_other_c.so abi_other_cxx.so)
  target_compile_definitions(abi_test PRIVATE HAS_OTHER_COMPILER=true)
else()
  message(STATUS "aicf: without both gcc and clang for Linux, the tests of mixed compilers are skipped")
  target_compile_definitions(abi_test PRIVATE HAS_OTHER_COMPILER=false)
endif()
