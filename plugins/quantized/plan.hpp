// Which kernel takes a problem, and in what shape.
#pragma once

#include <variant>
#include <vector>

#include "shapes.hpp"
#include "units.hpp"

namespace aicf::quantized {

struct Plan {
  std::variant<ResidentShape, StreamedShape, MmaShape, WgmmaShape> shape;
  double microseconds;  // an estimate
};

/// Every shape that fits the device, the fastest first. The kernel must take the problem.
std::vector<Plan> plan_resident(const Problem& problem, const AicfDeviceInfo& device);
std::vector<Plan> plan_streamed(const Problem& problem, const AicfDeviceInfo& device);
std::vector<Plan> plan_mma(const Problem& problem, const AicfDeviceInfo& device);
std::vector<Plan> plan_wgmma(const Problem& problem, const AicfDeviceInfo& device);
/// Those of the wgmma kernel that split K. There are none if whole jobs fill the device.
std::vector<Plan> plan_split(const Problem& problem, const AicfDeviceInfo& device);

}  // namespace aicf::quantized
