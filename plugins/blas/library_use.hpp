// OpenBLAS stops its threads at `fork`, and at exit also frees its buffers, whether or not a call
// is under way. That call would hang or crash, so both wait for it.
#pragma once

namespace aicf::blas {

/// Spans one call into the library.
class LibraryUse {
 public:
  /// Waits while another thread forks.
  LibraryUse();
  ~LibraryUse();
  LibraryUse(const LibraryUse&) = delete;
  LibraryUse& operator=(const LibraryUse&) = delete;

  /// False at the very end of `exit`, when the library must no longer be called.
  explicit operator bool() const { return granted_; }

 private:
  bool granted_ = true;
};

}  // namespace aicf::blas
