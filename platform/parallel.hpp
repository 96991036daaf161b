// Spreads independent pieces of host work over threads.
#pragma once

#include <cstddef>
#include <functional>

namespace aicf::platform {

/// The cores that this process may use.
size_t usable_cores();

/// Calls `work` for each of 0 to count - 1 on at most `threads` threads, this one among them. Then
/// it rethrows the first exception, after which no further piece was begun.
void parallel_for(size_t count, size_t threads, const std::function<void(size_t)>& work);

}  // namespace aicf::platform
