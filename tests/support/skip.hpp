#pragma once

namespace aicf::test {

/// For a case that finds that it cannot run here. Unless another fails, ctest then shows the suite
/// as skipped, and not as passed.
void skip(const char* reason);

}  // namespace aicf::test
