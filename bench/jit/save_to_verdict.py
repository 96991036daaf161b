"""Times `aicf watch` from the saving of an edited Triton kernel to its verdict.

Usage: python bench/jit/save_to_verdict.py [EXAMPLE.py...]
"""

import subprocess
import sys
import tempfile
import time
import uuid
from pathlib import Path

EXAMPLES = Path(__file__).resolve().parents[2] / "examples/python"


def save(example: str, file: Path) -> float:
    """With a line in the kernel that Triton's cache has never seen."""
    line = f"    tl.static_assert({uuid.uuid4().int % 2**31} >= 0)\n"
    file.write_text(
        (EXAMPLES / example).read_text().replace("\n) -> None:\n", f"\n) -> None:\n{line}")
    )
    return time.perf_counter()


def measure(example: str, file: Path) -> None:
    saved = save(example, file)
    command = [sys.executable, "-m", "aicf", "watch", "--plugin", str(file), "--seconds", "0.01"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as watch:
        assert watch.stdout is not None
        try:
            for moment in ("the start", "a save"):
                verdict = next(line for line in watch.stdout if " not checked, in " in line)
                seconds = time.perf_counter() - saved
                print(f"{example}: {seconds:.1f} s from {moment}: {verdict.strip()}", flush=True)
                next(line for line in watch.stdout if "aiting" in line)
                saved = save(example, file)
        finally:
            watch.terminate()


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        for name in sys.argv[1:] or ["softmax.py", "causal_attention.py", "matmul.py"]:
            measure(name, Path(folder) / name)
