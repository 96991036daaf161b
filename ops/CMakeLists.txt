add_library(aicf_ops OBJECT
  arithmetic.cpp builtin.cpp contract.cpp elementwise.cpp gemm.cpp gemm_reference.cpp norm.cpp
  reading.cpp reduce.cpp softmax.cpp sum.cpp)
target_include_directories(aicf_ops PUBLIC $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}>)
target_link_libraries(aicf_ops PUBLIC aicf::sdk)
