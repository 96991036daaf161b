"""The check of the folder rules finds each kind of fault, and nothing else."""

import subprocess
import sys
import tempfile
import unittest
from pathlib import Path

CHECKOUT = Path(__file__).resolve().parents[2]
HEADERS = (
    "abi/include/aicf/abi.h",
    "core/include/aicf/aicf.h",
    "core/dispatch/plan.hpp",
    "plugins/a/a.hpp",
    "sdk/include/aicf/sdk.hpp",
)


def faults(files: dict[str, str], edges: str = "") -> str:
    """What the check prints when it fails a small checkout; empty when it passes."""
    with tempfile.TemporaryDirectory() as folder:
        for name, text in (dict.fromkeys(HEADERS, "") | files | {"edges": edges}).items():
            Path(folder, name).parent.mkdir(parents=True, exist_ok=True)
            Path(folder, name).write_text(text)
        command = [sys.executable, str(CHECKOUT / "scripts/check_folders.py"), ".", "edges"]
        result = subprocess.run(command, cwd=folder, capture_output=True, text=True, check=False)
    return result.stdout + result.stderr if result.returncode != 0 else ""


class FolderRules(unittest.TestCase):
    def test_what_the_rules_allow_passes(self) -> None:
        plugin = '#include <aicf/sdk.hpp>\n#include <vector>\n#include "a.hpp"\n'
        files = {"plugins/a/a.cu": plugin, "cli/run.cpp": '#include "core/dispatch/plan.hpp"\n'}
        edges = "core\taicf\tloader\taicf_loader\nloader\taicf_loader\t\taicf_fmt\n"
        self.assertEqual(faults(files, edges), "")

    def test_an_include_against_the_direction_is_named_with_its_line(self) -> None:
        found = faults({"loader/a.cpp": '\n#include "core/dispatch/plan.hpp"\n'})
        self.assertIn("loader/a.cpp:2: loader/ may not use core/", found)

    def test_a_plugin_may_not_include_the_public_api(self) -> None:
        found = faults({"plugins/a/a.cu": "#  include <aicf/aicf.h>\n"})
        self.assertIn("plugins/a/ may not use core/", found)

    def test_a_plugin_may_not_reach_another_by_a_relative_path(self) -> None:
        found = faults({"plugins/b/b.cpp": '#include "../a/a.hpp"\n'})
        self.assertIn("plugins/b/ may not use plugins/a/", found)

    def test_only_a_benchmark_may_use_a_plugins_code(self) -> None:
        line = '#include "plugins/a/a.hpp"\n'
        self.assertEqual(faults({"bench/fit.cpp": line}), "")
        self.assertIn("cli/ may not use plugins/a/", faults({"cli/run.cpp": line}))

    def test_a_public_header_may_not_include_a_private_one(self) -> None:
        for name in ("boost/dll.hpp", "cuda.h", "core/dispatch/plan.hpp"):
            found = faults({"core/include/aicf/aicf.h": f"#include <{name}>\n"})
            self.assertIn(f"a public header may not include {name}", found)

    def test_a_layer_of_core_uses_only_those_before_it(self) -> None:
        line = '#include "core/dispatch/plan.hpp"\n'
        self.assertEqual(faults({"core/api/a.cpp": line}), "")
        self.assertIn(
            "core/select/ may not use core/dispatch/", faults({"core/select/a.cpp": line})
        )

    def test_pythons_call_path_has_only_the_public_api(self) -> None:
        public, private = "#include <aicf/aicf.h>\n", '#include "core/dispatch/plan.hpp"\n'
        files = {"python/native/a.hpp": public, "python/tools/b.hpp": private}
        self.assertEqual(faults(files), "")
        for line, used in (private, "core/dispatch"), ('#include "python/tools/b.hpp"', "python"):
            found = faults(files | {"python/native/a.hpp": line})
            self.assertIn(f"python/native/ may not use {used}/", found)

    def test_core_has_no_loose_files(self) -> None:
        self.assertIn("belongs in one of the layers", faults({"core/loose.cpp": ""}))

    def test_the_host_does_without_the_sdk(self) -> None:
        found = faults({"core/model/a.cpp": "#include <aicf/sdk.hpp>\n"})
        self.assertIn("core/model/ may not use sdk/", found)

    def test_a_link_against_the_direction_is_named(self) -> None:
        found = faults({}, "core\taicf\tplugins/a\ta\n")
        self.assertIn("core/ may not use plugins/a/, but aicf links a", found)

    def test_the_build_lists_its_link_edges(self) -> None:
        edges = Path(sys.argv[1]).read_text().splitlines()
        self.assertIn("loader\taicf_loader\tformats\taicf_formats", edges)
        self.assertIn("sdk\taicf_sdk\tbase\taicf::base", edges)


if __name__ == "__main__":
    unittest.main(argv=sys.argv[:1])
