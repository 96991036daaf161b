"""What the plugin tells its host of the files behind a variant, seen through the ABI."""

import ctypes
import json
import shutil
from ctypes import CFUNCTYPE, POINTER, Structure, byref, c_char_p, c_uint32, c_uint64, c_void_p

from studio import BUILD, Studio, main

Log = CFUNCTYPE(None, c_void_p, c_uint32, c_char_p)
WatchFile = CFUNCTYPE(None, c_void_p, c_char_p)
GetExtension = CFUNCTYPE(c_void_p, c_void_p, c_char_p)


class Host(Structure):
    _fields_ = [
        ("size_and_version", c_uint64),
        ("options_and_folders", c_char_p * 4),
        ("self", c_void_p),
        ("log", Log),
        ("watch_file", WatchFile),
        ("get_extension", GetExtension),
    ]


class Variant(Structure):
    _fields_ = [("before", c_uint64 * 7), ("fingerprint", c_char_p)]


class Instance(Structure):
    _fields_ = [("size", c_uint32), ("count", c_uint32), ("variants", POINTER(POINTER(Variant)))]


class Plugin(Structure):
    _fields_ = [
        ("before", c_uint64 * 3),
        ("init", CFUNCTYPE(c_uint32, c_void_p, c_void_p, c_char_p, c_uint64)),
        ("shutdown", CFUNCTYPE(None, c_void_p)),
    ]


class Fingerprints(Studio):
    def setUp(self) -> None:
        super().setUp()
        self.add_kernel(BLOCK=[64, 128])
        self.write("kernels/one.cuh", "constexpr int kOne = 1;\n")
        self.edit(
            "kernels/relu.cu", "__global__", '#include "one.cuh"\n#include "new.cuh"\n__global__'
        )

    def load(self, **options: object) -> tuple[set[bytes], set[str]]:
        """The variants' fingerprints, and the paths that the plugin watches."""
        entry = ctypes.CDLL(str(BUILD / "lib/aicf/plugins/jit.so")).aicf_plugin_entry
        entry.restype = POINTER(Plugin)
        watched: set[str] = set()
        texts = (json.dumps({"kernel_paths": ["kernels"]} | options), str(self.folder), "", "")
        host = Host(
            options_and_folders=tuple(text.encode() for text in texts),
            log=Log(lambda *_: None),
            watch_file=WatchFile(lambda _, path: watched.add(path.decode())),
            get_extension=GetExtension(lambda *_: None),
        )
        instance = POINTER(Instance)()
        self.assertEqual(entry()[0].init(byref(host), byref(instance), None, 0), 0)
        found = {instance[0].variants[i][0].fingerprint for i in range(instance[0].count)}
        entry()[0].shutdown(instance)
        self.assertEqual(len(found), 2)
        return found, watched

    def test_they_change_with_the_source_a_header_the_description_and_the_compiler(self) -> None:
        seen = self.load()[0]
        for file, old in (("relu.cu", "i < n"), ("one.cuh", "= 1"), ("relu.toml", "n, BLOCK")):
            self.edit(f"kernels/{file}", old, old + " + 0")
            seen |= self.load()[0]
        self.write("kernels/new.cuh", "")
        seen |= self.load()[0]
        self.write("other_nvrtc", "another build")
        seen |= self.load(nvrtc="other_nvrtc")[0]
        self.assertEqual(len(seen), 2 * 6)

    def test_they_survive_a_move_and_an_unrelated_file(self) -> None:
        before = self.load()[0]
        shutil.move(self.kernels, self.folder / "moved")
        self.write("moved/unrelated.cuh", "")
        self.assertEqual(self.load(kernel_paths=["moved"])[0], before)

    def test_every_file_is_watched_even_one_that_is_not_there_yet(self) -> None:
        names = ("", "relu.toml", "relu.cu", "one.cuh", "new.cuh")
        self.assertEqual(self.load()[1], {str(self.kernels / name) for name in names})


if __name__ == "__main__":
    main()
