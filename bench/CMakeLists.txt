foreach(name gemm eltwise)
  add_executable(aicf_${name}_bench ${name}_bench.cpp)
  target_link_libraries(aicf_${name}_bench PRIVATE aicf_commands)
  install(TARGETS aicf_${name}_bench)
endforeach()
install(DIRECTORY workloads DESTINATION share/aicf)

if(NOT WIN32)  # it counts allocations through the GNU C library
  add_subdirectory(dispatch)
endif()
if(AICF_CUDA)
  add_subdirectory(gemm_model)
  add_subdirectory(jit)
endif()
