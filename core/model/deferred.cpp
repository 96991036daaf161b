#include "core/model/deferred.hpp"

#include <array>
#include <unordered_set>
#include <utility>

#include "core/model/device.hpp"
#include "platform/cuda/driver.hpp"
#include "platform/process.hpp"

namespace aicf::core::deferred {
namespace {

constexpr std::array<size_t, 2> kMostOfKind{8192, 64};

struct Pile {
  using Objects = std::array<std::unordered_set<std::shared_ptr<const void>>, 2>;  // by Kind

  static Pile& instance() {
    static auto* const pile = new Pile;  // nothing is freed at exit
    return *pile;
  }

  Objects take() {
    const std::scoped_lock lock(mutex);
    return std::exchange(objects, {});
  }

  platform::Mutex mutex;
  platform::SlowLock freeing;
  Objects objects;
};

}  // namespace

void add(std::shared_ptr<const void> object, Kind kind) noexcept {
  Pile& pile = Pile::instance();
  const std::scoped_lock lock(pile.mutex);
  pile.objects.at(static_cast<size_t>(kind)).insert(std::move(object));
}

void free_all() noexcept {
  if (!platform::cuda::is_open() || platform::is_exiting()) return;
  Pile& pile = Pile::instance();
  const std::scoped_lock turn(pile.freeing);
  const platform::cuda::RelaxedCapture relaxed;
  // The last plan of a plugin adds that plugin.
  for (Pile::Objects batch = pile.take(); batch != Pile::Objects{}; batch = pile.take()) {
    Device::drain_all();
    batch = {};
  }
}

void free_if_too_many(Kind kind) noexcept {
  if (!platform::cuda::is_open()) return;
  {
    Pile& pile = Pile::instance();
    const auto index = static_cast<size_t>(kind);
    const std::scoped_lock lock(pile.mutex);
    if (pile.objects.at(index).size() < kMostOfKind.at(index)) return;
  }
  free_all();
}

}  // namespace aicf::core::deferred
