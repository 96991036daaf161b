add_executable(aicf_dispatch_bench main.cpp host.cpp measure.cpp startup.cpp verify.cpp)
target_link_libraries(aicf_dispatch_bench PRIVATE aicf aicf_fmt Threads::Threads)
target_compile_options(aicf_dispatch_bench PRIVATE
  $<$<AND:$<CONFIG:Release>,$<COMPILE_LANG_AND_ID:CXX,GNU,Clang>>:-O2>)

aicf_add_plugin(startup_plugin SOURCES startup_plugin.cpp)
set_target_properties(startup_plugin PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bench)
add_dependencies(aicf_dispatch_bench startup_plugin aicf_cli my_gemm_fast)

if(AICF_CUDA)
  add_dependencies(aicf_dispatch_bench hopper_gemm)
  target_sources(aicf_dispatch_bench PRIVATE gpu.cpp add.cu)
  target_compile_definitions(aicf_dispatch_bench PRIVATE AICF_BENCH_GPU)
  set_target_properties(aicf_dispatch_bench PROPERTIES CUDA_STANDARD 20 CUDA_RUNTIME_LIBRARY Static)
endif()
