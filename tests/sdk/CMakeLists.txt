aicf_add_test(sdk SOURCES barrier_test.cpp dtype_test.cpp gemm_test.cpp signature_test.cpp
              LIBRARIES aicf_formats aicf_ops aicf_platform)

if(AICF_CUDA)
  aicf_add_test(overlap_gpu SOURCES overlap_test.cu LIBRARIES aicf::sdk GPU)
  set_target_properties(overlap_gpu_test PROPERTIES CUDA_STANDARD 20 CUDA_ARCHITECTURES 80)
  target_compile_options(overlap_gpu_test PRIVATE --expt-relaxed-constexpr -gencode=arch=compute_90a,code=sm_90a)
  # As on a GPU later than sm_90, which cannot run sm_90a's code.
  add_test(NAME overlap_from_ptx_gpu COMMAND overlap_gpu_test --needs-gpu)
  set_tests_properties(overlap_from_ptx_gpu PROPERTIES
    LABELS gpu SKIP_RETURN_CODE 77 ENVIRONMENT CUDA_FORCE_PTX_JIT=1)
endif()
