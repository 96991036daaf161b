// Uses of a variant that a single launch does not show. Each starts from a case that it has passed.
#pragma once

#include <optional>

#include "harness/check/lab.hpp"

namespace aicf::harness {

/// Launches with one state from several threads at once, each with its own data and stream.
std::optional<Finding> check_threads(Lab& lab, const State& state, const Case& trial);

/// The same, for the first launches of a process, in which a variant may fill a table that it
/// shares.
std::optional<Finding> check_cold_start(Lab& lab, const core::Problem& problem);

/// Gives the first input as the second too, where they are alike. A shortcut for that may forget
/// that infinities do not cancel.
std::optional<Finding> check_one_input_twice(Lab& lab, const State& state,
                                             const core::Problem& problem);

/// Launches back to back on the same inputs, as a timer does, and slips new inputs in between.
std::optional<Finding> check_under_timing(Lab& lab, const State& state, const Case& trial);

/// Prepares and launches another problem, and launches this one again before and after that one
/// is released.
std::optional<Finding> check_beside_another_plan(Lab& lab, const State& state,
                                                 const Exercise& exercise);

/// Runs some rows of a case alone, and compares their bits with those that they had in the batch.
std::optional<Finding> check_batch_invariance(Lab& lab, const Case& trial);

}  // namespace aicf::harness
