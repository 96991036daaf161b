"""How descriptions are read, and which problems they take. Nothing is compiled."""

import shutil
from typing import Any

from studio import BUILD, Studio, main

GEMM = {
    "op": "gemm",
    "inputs": ["a: T[m, k] row_major align=16", "b: T[k, n] column_major", "bias: T[n] optional"],
    "outputs": ["out: T[m, n]"],
    "arguments": ["a", "b", "bias", "out"],
}

# Changes to the description of relu, and the line and message that each gets.
MISTAKES: list[tuple[dict[str, object], str]] = [
    ({"gird": 1}, "10: unknown key 'gird'"),
    ({"argument": []}, "10: unknown key 'argument'; did you mean 'arguments'?"),
    ({"version": 2, "novelty": 1}, "1: version: this aicf reads version 1, not 2"),
    ({"version": None}, "1: 'version' is missing"),
    ({"version": "1"}, '1: version "1": it must be an integer'),
    ({"op": "rellu"}, "2: op \"rellu\": unknown op 'rellu'; did you mean 'relu'?"),
    ({"op": "relu."}, "2: op \"relu.\": unknown op 'relu.'"),
    ({"dtypes": ["f61"]}, "3: dtypes \"f61\": unknown dtype 'f61'; did you mean"),
    ({"dtypes": ["float"]}, "3: dtypes \"float\": the dtype 'float' has 32 bits in PyTorch"),
    ({"dtypes": "f16"}, '3: dtypes "f16": it must be a list'),
    ({"dtypes": None}, "1: 'dtypes' is missing"),
    ({"inputs": ["a: T[n]"]}, "4: inputs \"a: T[n]\": unknown input of relu 'a'"),
    ({"inputs": []}, "4: inputs: relu's input 'x' is missing"),
    ({"inputs": ["x: T[n"]}, "4: inputs \"x: T[n\": expected ']' at the end"),
    ({"inputs": ["x: T[n] align=3"]}, '4: inputs "x: T[n] align=3": an alignment is a power of'),
    ({"inputs": ["x: T[n] optional"]}, '4: inputs "x: T[n] optional": the op does not make it'),
    ({"inputs": ["x: T[n]", "x: T[n]"]}, "4: inputs \"x: T[n]\": the name 'x' has another meaning"),
    ({"outputs": []}, "5: outputs: relu's output 'out' is missing"),
    (
        {"inputs": ["x: T[n + m]"], "outputs": ["out: T[n]"]},
        '4: inputs "x: T[n + m]": unknown name',
    ),
    ({"inputs": ["x: T[n] format=1"]}, '4: inputs "x: T[n] format=1": unknown format'),
    ({"dtypes": ["u4"]}, '3: dtypes "u4": T has whole bytes'),
    (
        {"arguments": ["x", "outt"]},
        "6: arguments \"outt\": unknown name 'outt'; did you mean 'out'?",
    ),
    ({"arguments": ["spam(x)"]}, "6: arguments \"spam(x)\": unknown function 'spam'; did you mean"),
    ({"arguments": ["stride(x, 1)"]}, "6: arguments \"stride(x, 1)\": unknown name 'stride(x, 1)'"),
    ({"arguments": ["workspace"]}, "6: arguments \"workspace\": the key 'workspace' must give its"),
    ({"arguments": ["n"] * 65}, "6: arguments: there are more than 64"),
    ({"grid": "n / block"}, "7: grid \"n / block\": unknown name 'block'; did you mean 'BLOCK'?"),
    ({"grid": "n 2"}, "7: grid \"n 2\": expected nothing more at '2'"),
    ({"grid": "(" * 100}, f'7: grid "{"(" * 100}": the nesting is deeper'),
    ({"grid": [1, 1, 1, 1]}, "7: grid: it has one, two or three dimensions"),
    ({"block": 1.5}, "8: block: it must be an integer, or an expression"),
    ({"BLOCK": []}, "9: constants.BLOCK: the list is empty"),
    ({"BLOCK": [1, 1]}, "9: constants.BLOCK: 1 is listed twice"),
    ({"BLOCK": 2**31}, "9: constants.BLOCK: 2147483648 does not fit an int"),
    ({"BLOCK": list(range(257))}, "9: constants.BLOCK: the lists make more than 256 variants"),
    ({"flags": ["inplace"]}, "10: flags \"inplace\": unknown flag 'inplace'; did you mean"),
    ({"understands": ["eps"]}, "10: understands \"eps\": unknown attribute of relu 'eps'"),
    ({"options": ["-I/usr"]}, '10: options "-I/usr": use #include'),
    ({"architecture": "hopper"}, '10: architecture "hopper": an architecture is written as'),
    ({"source": "other.cu"}, "10: there is no file"),
    ({"source": "x.cubin"}, "1: 'architecture' is missing"),
    ({"source": "x.py"}, '10: source "x.py": export it with export_triton.py'),
]


class Mistakes(Studio):
    def test_each_gets_its_file_and_line_and_costs_no_other_kernel(self) -> None:
        self.add_kernel()
        for index, (changes, _) in enumerate(MISTAKES):
            self.add_kernel(f"wrong{index}", **changes)
        result = self.aicf("explain relu f32:8")
        self.assertIn(": jit/relu (", result.stdout)
        for index, (_, message) in enumerate(MISTAKES):
            self.assertIn(f"{self.kernels}/wrong{index}.toml:{message}", result.stderr)

    def test_explain_shows_one_as_its_variants_reason(self) -> None:
        self.add_kernel(block="BLOK")
        self.assertIn("relu.toml:8: block", self.verdicts("relu f32:8", status=2)["jit/relu"])

    def test_files_that_are_not_what_they_claim_are_named(self) -> None:
        self.add_kernel("wide")
        (self.kernels / "wide.toml").write_text("version = 1", encoding="utf-16")
        self.add_kernel("syntax")
        self.write("kernels/syntax.toml", "version = 1\nop = relu\n")
        self.add_kernel("deep")
        self.write("kernels/deep.toml", "a." * 100000 + "a = 1")
        self.describe("short", {"source": "short.cubin", "architecture": "sm_90"})
        self.write("kernels/short.cubin", "\x7fELF\x02" + "\x01" * 100)
        self.add_kernel("two words")
        self.write("kernels/lonely.cu", "")
        log = self.aicf("explain relu f32:8", status=2).stderr
        self.assertRegex(self.aicf("list --device cpu").stdout, r"jit/syntax +jit\.unreadable")
        for message in (
            "wide.toml:1: the file is UTF-16",
            "syntax.toml:2: ",
            "deep.toml:1: the line has too many dots",
            "short.cubin is not a cubin, or is cut short",
            "two words.toml: a kernel's name is",
            "lonely.cu is not used, since there is no lonely.toml",
        ):
            self.assertIn(message, log)

    def test_a_name_that_two_folders_have_names_both(self) -> None:
        self.add_kernel()
        shutil.copytree(self.kernels, self.folder / "more")
        self.use_options(kernel_paths=["kernels", "more", "more/../kernels", "absent"])
        log = self.aicf("explain relu f32:8").stderr
        self.assertEqual(log.count("is left out"), 1)
        self.assertIn(f"more/relu.toml is left out: {self.kernels}/relu.toml also makes relu", log)
        self.assertIn("absent is not a folder", log)

    def test_code_that_everyone_may_change_is_refused(self) -> None:
        self.add_kernel()
        for path in (self.kernels / "relu.cu", self.kernels / "relu.toml", self.kernels):
            path.chmod(0o777)
            log = self.aicf("explain relu f32:8", status=2).stderr
            self.assertIn(f"{path} is writable by everyone", log)

    def test_a_wrong_option_is_named(self) -> None:
        self.use_options(kernel_path=[])
        self.assertIn("did you mean 'kernel_paths'?", self.aicf("list --device cpu").stdout)
        self.use_options(kernel_paths="kernels")
        self.assertIn("kernel_paths: it must be a list", self.aicf("list --device cpu").stdout)

    def test_a_missing_nvrtc_is_named(self) -> None:
        self.add_kernel()
        self.use_options(nvrtc="libnvrtc.so")
        reason = self.verdicts("relu f32:8", status=2)["jit/relu"]
        self.assertEqual(reason, f"needs NVRTC, and there is no file {self.folder}/libnvrtc.so")
        self.write("libnvrtc.so", "no library")
        self.use_options(nvrtc="libnvrtc.so", precompile=["sm_90"])
        reason = self.verdicts("relu f32:8", status=2)["jit/relu"]
        self.assertIn(f"{self.folder}/libnvrtc.so cannot be loaded", reason)


class Fit(Studio):
    def expect(self, cases: dict[str, str]) -> None:
        for problem, reason in cases.items():
            with self.subTest(problem):
                self.assertEqual([*self.verdicts(problem, 2 if reason else 0).values()], [reason])

    def test_lists_of_constants_give_a_variant_for_each_combination(self) -> None:
        self.add_kernel(BLOCK=[64, 2048], FAST=[False, True], FIXED=3)
        too_large = "the block's BLOCK is 2048, and must be from 1 to 1024"
        self.assertEqual(
            self.verdicts("relu f32:8"),
            {
                "jit/relu.BLOCK-64.FAST-0": "",
                "jit/relu.BLOCK-64.FAST-1": "",
                "jit/relu.BLOCK-2048.FAST-0": too_large,
                "jit/relu.BLOCK-2048.FAST-1": too_large,
            },
        )

    def test_dtypes_are_spelt_as_in_pytorch_too(self) -> None:
        self.add_kernel(dtypes=["BFloat16"], outputs=["out: torch.bfloat16[n]"])
        self.assertEqual(list(self.verdicts("relu bf16:8").values()), [""])

    def test_a_cast_that_names_an_integer_is_given_it(self) -> None:
        self.add_kernel(op="cast", dtypes=["int32"])
        self.assertEqual(list(self.verdicts("cast i32:8").values()), [""])

    def test_an_operand_is_contiguous_and_unbroadcast_unless_it_says_otherwise(self) -> None:
        self.add_kernel(op="add", inputs=["a: T[n]", "b: T[n] strided"], arguments=[])
        self.expect(
            {
                "add f32:2x3x4 f32:2x3x4": "",
                "add f32:scalar f32:scalar": "",
                "add f32:4x6 f32:4x6@12,2": "",
                "add f16:8 f16:8": "takes f32, not f16",
                "add f32:4x4.T f32:4x4": "needs a to be contiguous",
                "add f32:4x4 f32:4x4.T": "cannot merge the leading dimensions of b, given its "
                "strides",
                "add f32:4x1 f32:1x4": "needs out to be [n = 4], not [4, 4]",
                "add f32:4 f32:4 out=@a": "does not run in place",
            }
        )

    def test_matrices_match_by_layout_alignment_and_shape(self) -> None:
        self.add_kernel(**GEMM)
        self.expect(
            {
                "gemm f32:3x5x8 f32:6x8.T bias=f32:6": "",
                "gemm f32:5x8@12,1 f32:6x8.T": "",
                "gemm f32:5x8 f32:8x6": "needs b to be column-major",
                "gemm f32:5x8+1 f32:6x8.T": "needs a to start at a multiple of 16 bytes",
                "gemm f32:5x7 f32:6x7.T": "needs the rows of a to start at multiples of 16 bytes",
                "gemm f32:6x8 f32:6x8.T bias=f32:6x1": "needs bias to be [n = 6], not [6, 1]",
                "gemm f32:6x8 f32:6x8.T c=f32:6x6": "does not understand c",
                "gemm f32:6x8 f32:6x8.T alpha=2": "does not understand alpha",
            }
        )

    def test_the_examples_say_why_they_decline(self) -> None:
        self.use_examples("row.cuh", "sum.*", "linear_gelu.*")
        self.edit("kernels/sum.toml", "[128, 512]", "128")
        self.edit("kernels/linear_gelu.toml", "[128, 256]", "128")
        layer = "gemm f16:9x{0} f16:16x{0}.T bias=f16:16"
        fused = layer + " activation=gelu_tanh"
        self.expect(
            {
                "reduce f32:3x4x5 axis=2 keepdim=true kind=mean": "",
                "reduce f32:4x4 axis=0": "needs axis == -1",
                "reduce f32:4x4 axis=1 kind=max": "does not understand kind=max",
                fused.format(64): "",
                layer.format(64): "needs activation == gelu_tanh",
                fused.format(64) + " --device sm_80": "needs sm_90a",
                fused.format(46): "cannot pass tma_load(a, 128, BLOCK_K): its rows are 92 bytes "
                "apart, which is not a multiple of 16",
            }
        )

    def test_expressions_follow_c_and_never_overflow(self) -> None:
        true = [
            "2 + 3 * 4 == 14 && 10 - 3 - 2 == 5 && 24 / 4 / 2 == 3",
            "-7 / 2 == -3 && -7 % 2 == -1 && ceil_div(-7, 2) == -3 && ceil_div(7, 2) == 4",
            "min(n, 3) == 3 && max(n, 3) == n && !(n < 8) && n <= 8 && n >= 8 && n != 9",
            "1 || 1 / 0",
            "!(0 && 1 / 0) && sm_count > 1 && stride(x, 0) == 1",
        ]
        self.add_kernel(requires=true)
        self.expect({"relu f32:8": ""})
        for wrong in ("n / (n - 8)", "n * 4611686018427387904"):
            self.add_kernel(requires=[wrong])
            self.expect({"relu f32:8": f"{wrong} overflows or divides by zero"})

    def test_a_length_too_large_for_its_argument_or_grid_is_declined(self) -> None:
        self.add_kernel(arguments=["i32(n)"])
        limits = "and must be from -2147483648 to 2147483647"
        self.expect({"relu f32:2147483648": f"the argument n is 2147483648, {limits}"})
        self.add_kernel(grid=[1, "n"])
        self.expect({"relu f32:65536": "the grid's n is 65536, and must be from 1 to 65535"})

    def test_packed_weights_have_lengths_that_follow_from_attributes(self) -> None:
        inputs = ["scales: T[n, ceil_div(k, group)]", "a: T[m, k]", "weight: u4[n, k] row_major"]
        kernel: dict[str, Any] = {
            "op": "gemm_quantized",
            "outputs": ["out: T[m, n]"],
            "understands": ["group", "group_rows"],
            "requires": ["group % 32 == 0"],
            "arguments": ["a", "weight", "scales", "out", "i32(group)"],
        }
        self.add_kernel(**kernel, inputs=inputs)
        plain, packed = (f"gemm_quantized f32:3x200 u4:8x200{end} f32:8x2" for end in ("", "%1"))
        self.expect(
            {
                plain: "",
                "gemm_quantized f32:3x200 u4:8x200 f32:8x4 group=64": "",
                "gemm_quantized f32:3x200 u4:8x200 f32:8x4 group=50": "needs group % 32 == 0",
                "gemm_quantized f32:3x9 u4:8x9 f32:8x1": "needs the rows of weight to start at "
                "multiples of 1 bytes",
                "gemm_quantized f32:3x200 u4:8x200 f32:4x2 group_rows=2": "needs weight to be "
                "[n = 4, k = 200], not [8, 200]",
                packed: "does not understand format=1",
            }
        )
        self.add_kernel(**kernel, inputs=[*inputs[:2], "weight: u4[n, k] format=1"])
        self.expect({packed: "", plain: "needs weight in format 1"})
        self.add_kernel(**kernel, inputs=["scales: T[n, k / group]", *inputs[1:]])
        self.expect({plain: "needs scales to be [n = 8, k / group = 1], not [8, 2]"})

    def test_only_an_axis_counts_from_the_end(self) -> None:
        self.add_kernel(
            op="attention",
            inputs=[f"{name}: T[n, d]" for name in "qkv"],
            outputs=["out: T[n, d]"],
            arguments=["q", "f32(scale)", "i32(causal)"],
            understands=["window"],
            requires=["window == 5"],
        )
        problem = "attention" + " f32:1x2x3x4" * 3
        self.expect({f"{problem} window=5": "", f"{problem} window=9": "needs window == 5"})


class OpOfAPlugin(Studio):
    def setUp(self) -> None:
        super().setUp()
        shutil.copy(BUILD / "tests/plugins/examples/blend.so", self.folder)

    def blend(self, **changes: object) -> None:
        kernel = {"op": "test.blend", "inputs": ["x: T[n]", "y: f64[n]"], "arguments": ["x"]}
        self.add_kernel("blend", **(kernel | changes))

    def reason(self, more: str = "", status: int = 0) -> str:
        problem = f"test.blend f32:8 f64:8 {more} --plugin ./blend.so"
        return self.verdicts(problem, status)["jit/blend"]

    def test_its_operands_and_attributes_go_by_name(self) -> None:
        self.blend(
            inputs=["shift: T[n] optional", "y: f64[n]", "x: T[n]"],
            understands=["eps", "count", "steps", "mode=twice"],
            requires=["mode == twice || steps == 7"],
            arguments=["x", "y", "shift", "f32(eps)", "i32(count + n)", "steps"],
        )
        self.assertEqual(self.reason("shift=f32:8 mode=twice eps=2 count=9"), "")
        self.assertEqual(self.reason("steps=7"), "")
        self.assertEqual(self.reason("steps=6", 2), "needs mode == twice || steps == 7")

    def test_operands_with_other_names_go_by_position(self) -> None:
        self.blend(inputs=["first: T[n]", "second: f64[n]"], arguments=["first"])
        self.assertEqual(self.reason(), "")
        self.blend(inputs=["y: T[n]"], arguments=["y"])
        log = self.aicf("explain test.blend f32:8 f64:8 --plugin ./blend.so").stderr
        self.assertIn('blend.toml:4: inputs "y: T[n]": it stands for x by its position', log)

    def test_a_descriptions_own_names_hide_the_ops(self) -> None:
        self.blend(
            inputs=["x: T[count]", "y: f64[twice]"],
            outputs=["out: T[eps]"],
            requires=["count == 8 && twice == 8 && eps == 8"],
            grid="count",
        )
        self.assertEqual(self.reason(), "")

    def test_a_mistake_has_its_file_and_line_once_the_op_is_known(self) -> None:
        for changes, message in (
            ({"arguments": ["f32(esp)"]}, "6: arguments \"f32(esp)\": unknown name 'esp'; did you"),
            ({"arguments": ["eps"]}, '6: arguments "eps": eps is a float; pass it as f32(eps)'),
            ({"grid": "count"}, '7: grid "count": count is a run-time attribute'),
            ({"outputs": ["out: T[n]", "more: T[n]"]}, '5: outputs "more: T[n]": it is not among'),
        ):
            self.blend(**changes)
            self.assertIn(f"{self.kernels}/blend.toml:{message}", self.reason(status=2))

    def test_check_shows_such_a_mistake_even_without_a_gpu(self) -> None:
        self.blend(arguments=["f32(esp)"])
        self.device = ""
        result = self.aicf("check jit --plugin ./blend.so", status=1)
        self.assertIn("blend.toml:6: arguments", result.stdout + result.stderr)

    def test_understanding_what_the_op_lacks_costs_a_warning(self) -> None:
        self.blend(understands=["esp"])
        log = self.aicf("explain test.blend f32:8 f64:8 --plugin ./blend.so").stderr
        self.assertIn('blend.toml:10: understands "esp": unknown attribute of test.blend', log)


if __name__ == "__main__":
    main()
