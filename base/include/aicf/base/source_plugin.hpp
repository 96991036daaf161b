// Between the host and the bundled plugins that read a source file, such as a .py file, and stand
// in for it. Both sides come from one build, so this is no part of the ABI.
#pragma once

#include <aicf/abi.h>

#include <atomic>

namespace aicf::base {

/// What the host's `get_extension` returns to an instance that stands for a file.
constexpr const char* kSourceFileExtension = "aicf.source_file";

struct SourceFile {
  const char* path;
  const char* reader_folder;             ///< where the bundled plugins lie
  const std::atomic<bool>* is_sweeping;  ///< whether the checker is going through its own cases
  const char* description = nullptr;     ///< of a kernel, in place of the file beside it
};

/// What the `get_extension` of a plugin written in Python returns. Its references compute whole
/// results, and their bounds are calibrated. Each function reports a failure in `call->message`.
constexpr const char* kScriptExtension = "aicf.script";

struct ScriptServices {
  bool (*has_validator)(const AicfOpDesc* op);
  /// `call` has the inputs as `reference` gets them, and `results` what a launch left in each
  /// in-out operand and output, in host memory. INVALID_ARGUMENT says that they are wrong.
  AicfStatus (*validate)(const AicfOpDesc* op, const AicfCall* call,
                         const AicfTensorDesc* const* results);
  /// The seconds that the reference takes on the call's device, in turn on `copies` sets of inputs.
  AicfStatus (*time_reference)(const AicfOpDesc* op, const AicfCall* call, bool compiled,
                               uint64_t copies, double budget, double* seconds);
  bool (*can_export)(const AicfKernelVariant* variant);
  /// Writes what the jit plugin needs to serve such problems. The message names the description.
  AicfStatus (*export_variant)(const AicfKernelVariant* variant, const AicfCall* call,
                               const char* folder);
};

}  // namespace aicf::base
