// What the plugin's variants share.
#pragma once

#include <aicf/sdk.hpp>
#include <aicf/sdk/portable.hpp>
#include <aicf/sdk/thread_pool.hpp>
#include <memory>

#include "strip.hpp"

namespace aicf::cpu {

/// One for each instance of the plugin.
struct Machine {
  Machine(const Kernels& chosen, int threads) : kernels(chosen), pool(threads) {}

  const Kernels& kernels;
  sdk::ThreadPool pool;
};
using SharedMachine = std::shared_ptr<Machine>;

void add_elementwise(sdk::Plugin& plugin, const SharedMachine& machine);
void add_row_maps(sdk::Plugin& plugin, const SharedMachine& machine);
void add_reduce(sdk::Plugin& plugin, const SharedMachine& machine);
void add_gemm(sdk::Plugin& plugin, const SharedMachine& machine);
void add_quantized_gemm(sdk::Plugin& plugin, const SharedMachine& machine);
void add_attention(sdk::Plugin& plugin, const SharedMachine& machine);

/// A variant named after its op, whose results depend on neither the threads nor the batch.
sdk::VariantInfo variant_info(const Machine& machine, const char* op, std::string understands = "");

/// Accepts every problem in a dtype that it knows.
class CpuVariant : public sdk::Variant {
 public:
  explicit CpuVariant(SharedMachine machine) : machine_(std::move(machine)) {}

  [[nodiscard]] sdk::Support supported(const sdk::Call& call) const override;

 protected:
  [[nodiscard]] sdk::ThreadPool& pool() const { return machine_->pool; }

  /// Calls `body` with the Strips of the type that the call computes in.
  template <class Body>
  auto with_strips(const sdk::Call& call, const Body& body) const {
    return call.input(0).dtype == AICF_F64 ? body(Strips<double>(machine_->kernels))
                                           : body(Strips<float>(machine_->kernels));
  }

  /// Calls `body(item)` for each of `items`, on as many threads as their elements are worth.
  template <class Body>
  void for_each(int64_t items, int64_t elements_per_item, const Body& body) const {
    const int64_t per_task = sdk::ceil_div(kTaskElements, std::max<int64_t>(elements_per_item, 16));
    const int64_t tasks = sdk::ceil_div(items, per_task);
    const int64_t workers = elements_per_item > kTaskElements ? tasks : tasks / 2;
    pool().run(tasks, static_cast<int>(std::min<int64_t>(workers, pool().size())),
               [&](int64_t task, int /*worker*/) {
                 const int64_t end = std::min(items, (task + 1) * per_task);
                 for (int64_t item = task * per_task; item < end; ++item) body(item);
               });
  }

 private:
  /// These take about as long as waking a thread does.
  static constexpr int64_t kTaskElements = int64_t{1} << 16;

  SharedMachine machine_;
};

}  // namespace aicf::cpu
