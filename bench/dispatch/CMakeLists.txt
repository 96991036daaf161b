add_executable(aicf_dispatch_bench main.cpp host.cpp measure.cpp)
target_link_libraries(aicf_dispatch_bench PRIVATE aicf aicf_fmt Threads::Threads)
target_compile_options(aicf_dispatch_bench PRIVATE
  $<$<AND:$<CONFIG:Release>,$<COMPILE_LANG_AND_ID:CXX,GNU,Clang>>:-O2>)

if(AICF_CUDA)
  target_sources(aicf_dispatch_bench PRIVATE gpu.cpp add.cu)
  target_compile_definitions(aicf_dispatch_bench PRIVATE AICF_BENCH_GPU)
  set_target_properties(aicf_dispatch_bench PROPERTIES CUDA_STANDARD 20 CUDA_RUNTIME_LIBRARY Static)
endif()
