"""The aicf command reads what NumPy itself saves, and NumPy reads what the command writes."""

import itertools
import subprocess
import sys
import tempfile
import unittest
from pathlib import Path

try:
    import numpy as np
    import numpy.typing as npt
except ImportError:
    print("skipped: this suite needs NumPy")
    sys.exit(77)


def cast(array: npt.NDArray[np.generic], version: int, prefix: str = "") -> npt.NDArray[np.generic]:
    """Saves the array, copies it through aicf, and loads the result."""
    with tempfile.TemporaryDirectory() as folder:
        source, result = Path(folder, "größe.npy"), Path(folder, "result.npy")
        with source.open("wb") as file:
            np.lib.format.write_array(file, array, version=(version, 0))
        command = [sys.argv[1], "run", "cast", f"{prefix}{source}", "--device", "cpu"]
        subprocess.run([*command, "-o", str(result)], check=True, stdout=subprocess.DEVNULL)
        return np.asarray(np.load(result))


class WithNumPy(unittest.TestCase):
    def test_every_form_of_a_float_array_keeps_its_values(self) -> None:
        values = np.random.default_rng(0).normal(size=(2, 3, 4))
        arrays = [values, np.asfortranarray(values), np.array(1.5), values[0, 0], values[:, :0]]
        dtypes = ["<f2", ">f2", "<f4", ">f4", "<f8", ">f8"]
        forms = itertools.product(dtypes, arrays)
        for (dtype, array), version in zip(forms, itertools.cycle([1, 2, 3])):
            with self.subTest(dtype=dtype, shape=array.shape, version=version):
                saved = array.astype(dtype)
                expected = saved.astype(saved.dtype.newbyteorder("<"))
                np.testing.assert_array_equal(cast(saved, version), expected, strict=True)

    def test_bf16_travels_as_raw_bits(self) -> None:
        bits = np.array([0x3FC0, 0xC000, 0x7F80], np.uint16)
        for saved in (bits, bits.view(np.int16), bits.view("V2"), bits.astype(">u2")):
            np.testing.assert_array_equal(cast(saved, 1, "bf16:"), bits, strict=True)

    def test_an_object_array_is_refused(self) -> None:
        with self.assertRaises(subprocess.CalledProcessError) as refusal:
            cast(np.array([{}, 1], dtype=object), 1)
        self.assertEqual(refusal.exception.returncode, 3)


if __name__ == "__main__":
    unittest.main(argv=sys.argv[:1])
