if(NOT COMMAND aicf_add_plugin)
  cmake_minimum_required(VERSION 3.22)
  project(aicf_cpu LANGUAGES CXX)
  if(NOT CMAKE_BUILD_TYPE AND NOT CMAKE_CONFIGURATION_TYPES)
    set(CMAKE_BUILD_TYPE Release)
  endif()
  find_package(aicf REQUIRED)
  find_package(Threads REQUIRED)
  find_package(nlohmann_json REQUIRED)
  add_library(aicf_json ALIAS nlohmann_json::nlohmann_json)
endif()

aicf_add_plugin(cpu
  SOURCES plugin.cpp options.cpp instruction_set.cpp
          strip.cpp elementwise.cpp rows.cpp reduce.cpp gemm.cpp quantized_gemm.cpp attention.cpp
  LIBRARIES Threads::Threads aicf_json)

# Compiles kernels.cpp for one instruction set, as the table NAME_kernels().
function(cpu_add_kernels name gnu_flags msvc_flags)
  add_library(cpu_${name} OBJECT kernels.cpp)
  target_link_libraries(cpu_${name} PRIVATE aicf::sdk)
  target_compile_definitions(cpu_${name} PRIVATE AICF_CPU_KERNELS=${name}_kernels)
  set_target_properties(cpu_${name} PROPERTIES
    CXX_STANDARD 20 POSITION_INDEPENDENT_CODE ON CXX_VISIBILITY_PRESET hidden)
  if(MSVC)
    target_compile_options(cpu_${name} PRIVATE ${msvc_flags})
  else()
    # Without contraction, a loop's vector body and its scalar tail give the same bits. Without
    # traps, the compiler may turn a branch into a select, and so vectorise it.
    target_compile_options(cpu_${name} PRIVATE -ffp-contract=off -fno-trapping-math ${gnu_flags})
  endif()
  if(MINGW AND CMAKE_CXX_COMPILER_ID STREQUAL "GNU")
    # GCC spills wide vectors as if the stack were aligned for them (GCC bug 54412).
    target_compile_options(cpu_${name} PRIVATE -Wa,-muse-unaligned-vector-move)
  endif()
  target_link_libraries(cpu PRIVATE cpu_${name})
endfunction()

cpu_add_kernels(portable "" "")
if(CMAKE_SYSTEM_PROCESSOR MATCHES "^(x86_64|AMD64|amd64)$")
  cpu_add_kernels(avx2 "-mavx2;-mfma;-mf16c" /arch:AVX2)
  cpu_add_kernels(avx512 "-mavx512f;-mavx512bw;-mavx512dq;-mavx512vl;-mfma;-mf16c" /arch:AVX512)
  target_compile_definitions(cpu PRIVATE AICF_CPU_X86)
endif()
