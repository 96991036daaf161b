// The host-side helpers for writing a plugin in C++. CUDA plugins add <aicf/sdk/cuda.hpp>.
#pragma once

#include <aicf/builtin_ops.h>

#include <aicf/sdk/call.hpp>
#include <aicf/sdk/dtype.hpp>
#include <aicf/sdk/plugin.hpp>
#include <aicf/sdk/tensor.hpp>
