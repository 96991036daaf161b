// Runs a problem through the public API, on every variant of the suite's device that accepts it.
#pragma once

#include <aicf/aicf.hpp>
#include <functional>

#include "ops/problem.hpp"

namespace aicf::test {

/// What an output holds before a call. It is seldom a right answer.
constexpr double kUnwritten = -208;

/// Each suite defines these two.
AicfDevice suite_device();
const std::vector<Context>& suite_contexts();

/// Forces each variant of `op` in turn. `run` may throw NOT_IMPLEMENTED, but not for all of them.
void for_each_variant(const std::string& op,
                      const std::function<void(const Context&, const char* variant)>& run);

/// If not, the suite shows as skipped.
bool has_memory_for_huge_tensors();

bool is_batch_invariant(const Context& context, const char* variant);

/// The output of one call, in row-major order. A null `variant` lets the context choose.
Values run(const Context& context, const Problem& problem, const char* variant = nullptr,
           Stream stream = nullptr);

/// Every variant must be within the reference's error bounds.
void check_variants(const Problem& problem, Stream stream = nullptr);
inline void check_variants(const std::string& line) { check_variants(Problem(line)); }

/// Every variant must be within these bounds, one for each element.
void check_variants_within(const Problem& problem, const std::vector<sdk::Expected>& expected,
                           Stream stream = nullptr);

/// Every variant must give exactly these values, which repeat as often as is needed.
void check_variants_give(const Problem& problem, const Values& values);

}  // namespace aicf::test
