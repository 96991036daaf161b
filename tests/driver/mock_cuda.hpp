// A stand-in for the CUDA driver that runs nothing. It keeps the books on what a guest must get
// right, and aborts where the real one would crash. AICF_MOCK_CUDA_VERSION sets its version,
// AICF_MOCK_CUDA_SM the GPU's compute capability, and AICF_MOCK_CUDA_INIT what cuInit returns.
#pragma once

#include <cstddef>
#include <vector>

namespace aicf::test::mock_cuda {

using Handle = void*;

constexpr int kSms = 132;

/// The calls so far that would have held up other threads' launches.
int stalls();
/// The allocations from pools that have not been freed.
int pooled_blocks();

/// With `sm_count`, of a new green context. It takes the handle of one that was destroyed.
Handle make_stream(int sm_count = 0);
void destroy_stream(Handle stream);
/// The context of a green stream.
Handle context_of(Handle stream);

/// Queues work that lasts until `finish_work`, or a call that waits for it.
void launch(Handle stream);
void finish_work();

/// Puts a stream in the one capture, with its next work after these nodes.
void capture(Handle stream, const std::vector<Handle>& dependencies = {});
std::vector<Handle> dependencies_of(Handle stream);
void end_capture_and_destroy_graph();

/// As cudaDeviceReset.
void reset();

}  // namespace aicf::test::mock_cuda
