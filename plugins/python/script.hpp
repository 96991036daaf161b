// A .py file, running in a Python process, and how calls are told to it.
#pragma once

#include <aicf/base/source_plugin.hpp>
#include <aicf/sdk/call.hpp>
#include <array>
#include <memory>
#include <mutex>

#include "connection.hpp"

namespace aicf::script {

/// Operands are numbered by their slots: the inputs from 0, and the outputs from here.
constexpr int kFirstOutput = 64;
constexpr int kWorkspace = -1;

/// Shared by the ops and variants of an instance. Any thread may ask, and they take turns.
class Script {
 public:
  /// Runs the file, and has the host watch all that it read.
  Script(const AicfHost& host, const base::SourceFile& source);

  [[nodiscard]] const base::SourceFile& source() const { return source_; }
  /// Its ops, kernels and fingerprint.
  [[nodiscard]] const Json& contents() const { return contents_; }

  /// Throws the failure that Python reports.
  Reply ask(Json request, std::span<const Bytes> blobs = {});
  /// The blobs after the first are inputs, which need not be sent again while Python has the
  /// results of that key. While the checker sweeps, several processes share the keys.
  Reply ask_for_results(uint64_t key, const Json& request, std::span<const Bytes> blobs);
  /// For what may take a minute, such as compiling. The host hears that it goes on.
  Reply ask_patiently(Json request);
  /// The same in a process of its own, which may leave any state behind.
  [[nodiscard]] Reply ask_apart(Json request) const;

  /// The operands, attributes and device of a call.
  [[nodiscard]] Json describe(const AicfOpDesc& op, const AicfCall& call) const;

 private:
  struct Running {
    std::unique_ptr<Connection> connection;
    Json contents;
  };

  struct Line {
    std::mutex mutex;
    std::unique_ptr<Connection> connection;
  };

  [[nodiscard]] Running run_file() const;
  [[nodiscard]] std::unique_ptr<Connection> run_file_again() const;
  Connection& connection_of(Line& line) const;
  [[nodiscard]] std::function<void()> waiting() const;

  const AicfHost& host_;
  base::SourceFile source_;
  Json contents_;
  Line main_;
  std::array<Line, 8> helpers_;
};

/// A tensor in host memory, from its lowest byte to its highest.
Bytes memory_of(const TensorDesc& tensor);

}  // namespace aicf::script
