// NVRTC has no standard library, and kernels include this header out of habit.
#pragma once

#include <aicf/sdk/portable.hpp>
