// How a plugin with GPU variants ends, and what a device reset does to it.
#pragma once

#include <memory>

#include "core/model/device.hpp"
#include "loader/plugin.hpp"

namespace aicf::core {

/// The same plugin. Its last owner leaves to core/model/deferred.hpp whatever part of ending it
/// needs the GPU, so that it neither stalls other threads nor pulls the code from under queued
/// kernels.
std::shared_ptr<const loader::Plugin> outliving_its_work(
    std::shared_ptr<const loader::Plugin> plugin);

/// Notes that such a plugin is about to be used on a GPU, which is current. Throws ERROR if it may
/// still hold CUDA objects from before a reset.
void note_use(const std::shared_ptr<const loader::Plugin>& plugin, const Device& gpu);

/// Whether it is the user's, and may hold CUDA objects: then the end of its context must free them.
bool ends_with_its_context(const loader::Plugin& plugin);

}  // namespace aicf::core
