// The tile library for Hopper kernels (sm_90a). Under NVRTC it holds the device side alone.
#pragma once

#include <aicf/tile/accumulator.cuh>
#include <aicf/tile/activation.cuh>
#include <aicf/tile/overlap.cuh>
#include <aicf/tile/pipeline.cuh>
#include <aicf/tile/ring.cuh>
#include <aicf/tile/row_store.cuh>
#include <aicf/tile/row_vector.cuh>
#include <aicf/tile/scheduler.hpp>
#include <aicf/tile/softmax.cuh>
#include <aicf/tile/tensor_load.cuh>
#include <aicf/tile/tma.cuh>
#include <aicf/tile/writer.cuh>

#ifndef __CUDACC_RTC__
#include <aicf/tile/describe.hpp>
#endif
