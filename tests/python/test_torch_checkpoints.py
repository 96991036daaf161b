"""Quantised checkpoints through `from_pretrained` and `save_pretrained`.

Each folder is written from a small random model, whose weights are then set to the values that the
folder stands for. AutoGPTQ and AutoAWQ pin old releases of PyTorch, so their packers are tested
only where `pip install --no-deps auto-gptq autoawq` has brought them. Short packers of our own,
written from the formats' descriptions, stand beside them.
"""

import copy
import importlib.util
import itertools
import json
import runpy
import sys
import types
from pathlib import Path

import pytest
import torch
import transformers
from safetensors.torch import load_file, save_file
from torch import nn
from transformers import AutoModelForCausalLM
from transformers.integrations.finegrained_fp8 import Fp8Quantize

import aicf
from aicf.torch import quantize
from aicf.torch._checkpoints import quantizer

ASK = {"quantization_config": {"quant_method": "aicf"}}
SIZES = {"vocab_size": 96, "hidden_size": 128, "num_hidden_layers": 1, "num_attention_heads": 2}
SIZES |= {"initializer_range": 0.05, "pad_token_id": 0, "bos_token_id": 1, "eos_token_id": None}
DECODER = {"intermediate_size": 256, "num_key_value_heads": 2, "head_dim": 64}
FAMILIES = {
    "llama": DECODER | {"attention_bias": True, "tie_word_embeddings": True},
    "gpt2": {},
    # Every token goes to every expert, so that no rounding changes the choice.
    "mixtral": DECODER | {"num_local_experts": 3, "num_experts_per_tok": 3},
    "qwen3_moe": DECODER
    | {"num_experts": 11, "num_experts_per_tok": 11, "moe_intermediate_size": 128},
    "gpt_oss": DECODER | {"num_local_experts": 2, "num_experts_per_tok": 2},
}
TOKENS = torch.arange(2, 12).view(2, 5)
GROUP = 64


@pytest.fixture(autouse=True)
def fresh():
    torch.manual_seed(0)
    with torch.no_grad():
        yield


@pytest.fixture
def where(device):
    return {"device_map": device, "dtype": torch.float16 if device == "cuda" else torch.float32}


def model_of(family, **sizes):
    config = transformers.AutoConfig.for_model(family, **SIZES | FAMILIES[family] | sizes)
    model = AutoModelForCausalLM.from_config(config).eval()
    for name, parameter in model.named_parameters():
        if name.endswith("bias"):
            parameter.normal_(std=0.1)
    return model


def load(folder, **options):
    model, found = AutoModelForCausalLM.from_pretrained(folder, output_loading_info=True, **options)
    assert not found["missing_keys"] and not found["unexpected_keys"]
    return model


def logits(model):
    return model(TOKENS.to(model.device)).logits.cpu()


def assert_agree(ours, theirs):
    with aicf.record() as problems:
        got = logits(ours)
    assert any(problem.startswith("gemm_quantized") for problem in problems)
    expected = logits(theirs)
    assert (got - expected).norm() <= (
        1e-5 if got.dtype == torch.float32 else 5e-3
    ) * expected.norm()


def write(folder, family, pack, config):
    """`pack` turns a weight [n, k] into its tensors and its values. Gives the plain twin."""
    model_of(family).save_pretrained(folder / "twin")
    plain, packed = load_file(folder / "twin/model.safetensors"), {}
    for key, weight in list(plain.items()):
        if weight.ndim == 2 and not any(x in key for x in ("embed", "head", "wte", "wpe", "gate.")):
            tensors, values = pack(weight.T if family == "gpt2" else weight)
            plain[key] = (values.T if family == "gpt2" else values).contiguous()
            packed |= {key.removesuffix("weight") + x: y.contiguous() for x, y in tensors.items()}
        else:
            packed[key] = weight
    save_file(plain, folder / "twin/model.safetensors")
    save_file(packed, folder / "model.safetensors")
    settings = json.loads((folder / "twin/config.json").read_text())
    (folder / "config.json").write_text(json.dumps(settings | {"quantization_config": config}))
    return load(folder / "twin")


def edit(folder, tensors=None, **settings):
    """A tensor of None is taken out."""
    config = json.loads((folder / "config.json").read_text())
    config["quantization_config"] |= settings
    (folder / "config.json").write_text(json.dumps(config))
    stored = {x: y.clone() for x, y in load_file(folder / "model.safetensors").items()} | (
        tensors or {}
    )
    save_file({x: y for x, y in stored.items() if y is not None}, folder / "model.safetensors")


def random_groups(weight, group=GROUP, shuffles=False, least_zero=0, is_uneven=False):
    n, k = weight.shape
    g_idx = (torch.randperm(k) if shuffles else torch.arange(k)) // group
    groups = n, int(g_idx.max()) + 1
    if is_uneven and torch.rand(()) < 0.7:  # beside experts whose groups are even
        g_idx = torch.randint(groups[1], (k,))
    codes, zeros = torch.randint(16, (n, k)), torch.randint(least_zero, 16, groups)
    scales = (0.004 + 0.006 * torch.rand(groups)).half()
    return codes, zeros, scales, g_idx, (codes - zeros[:, g_idx]) * scales[:, g_idx].float()


def words(rows, order=range(8)):
    return sum(rows[:, place::8] << 4 * i for i, place in enumerate(order)).int()


def gptq(zeros_to_words=lambda zeros: words((zeros - 1) % 16), **options):
    def pack(weight):
        codes, zeros, scales, g_idx, values = random_groups(weight, **options)
        tensors = {"qweight": words(codes).T, "qzeros": zeros_to_words(zeros.T), "scales": scales.T}
        return tensors | {"g_idx": g_idx.int()}, values

    return pack


def awq(weight):
    codes, zeros, scales, _, values = random_groups(weight)
    qweight, qzeros = (words(x.T, (0, 2, 4, 6, 1, 3, 5, 7)) for x in (codes, zeros))
    return {"qweight": qweight, "qzeros": qzeros, "scales": scales.T}, values


def transformers_fp8(weight):
    config = transformers.FineGrainedFP8Config()
    packer = Fp8Quantize(types.SimpleNamespace(quantization_config=config))
    tensors = {x[2:]: y for x, y in packer.convert({"x.weight": weight}).items()}
    scales = tensors["weight_scale_inv"].repeat_interleave(128, 0).repeat_interleave(128, 1)
    return tensors, tensors["weight"].float() * scales


GPTQ = {"quant_method": "gptq", "bits": 4, "group_size": GROUP, "sym": False}
AWQ = {"quant_method": "awq", "bits": 4, "group_size": GROUP, "version": "GEMM", "zero_point": True}
FP8 = {"quant_method": "fp8", "activation_scheme": "dynamic", "weight_block_size": [128, 128]}
FORMATS = {
    "gptq": (gptq(), GPTQ),
    "gptq_g_idx": (gptq(shuffles=True), GPTQ | {"desc_act": True}),
    "gptq_rows": (gptq(group=1024), GPTQ | {"group_size": -1}),
    "gptq_short_group": (gptq(group=96, shuffles=True), GPTQ | {"group_size": 96}),
    "gptq_uneven": (gptq(group=48, is_uneven=True), GPTQ | {"group_size": 48}),
    "gptq_v2": (gptq(words), GPTQ | {"checkpoint_format": "gptq_v2"}),
    "gptqmodel": (
        gptq(lambda zeros: words(zeros) - 0x11111111),
        GPTQ | {"meta": {"quantizer": ["gptqmodel:2.2.0"]}},
    ),
    "awq": (awq, AWQ),
    "fp8": (transformers_fp8, FP8),
}
CASES = [("llama", name) for name in FORMATS] + [("gpt2", "gptq")]
CASES += [
    ("mixtral", "gptq_g_idx"),
    ("mixtral", "gptq_uneven"),
    ("mixtral", "awq"),
    ("qwen3_moe", "gptq"),
    ("qwen3_moe", "fp8"),
]


def assert_saves_the_same(model, folder):
    model.save_pretrained(folder / "again")
    for read in (
        lambda x: load_file(x / "model.safetensors"),
        lambda x: json.loads((x / "config.json").read_text())["quantization_config"],
    ):
        assert read(folder).keys() == read(folder / "again").keys()
    first, again = (load_file(x / "model.safetensors") for x in (folder, folder / "again"))
    for key, tensor in again.items():
        assert torch.equal(tensor.double(), first[key].to(tensor.dtype).double()), key


@pytest.mark.parametrize(("family", "name"), CASES)
def test_a_checkpoint_loads_and_saves_as_it_was(family, name, where, tmp_path):
    twin = write(tmp_path, family, *FORMATS[name])
    model = load(tmp_path, **ASK, **where)
    assert_agree(model, twin)
    assert torch.equal(logits(copy.deepcopy(model)), logits(model))
    assert_saves_the_same(model, tmp_path)


def module_of(package, path):
    """One file of a package that cannot be imported whole."""
    spec = importlib.util.find_spec(package)
    if spec is None:
        pytest.skip(f"{package} is not installed")
    return Path(spec.origin).parent / path


def linear_with(values):
    layer = nn.Linear(*values.shape[::-1], bias=False)
    layer.weight.data = values
    return layer


def test_autogptqs_own_packer(where, tmp_path):
    file = module_of("auto_gptq", "nn_modules/qlinear/qlinear_cuda.py")
    packer = runpy.run_path(file)["QuantLinear"]

    def pack(weight):
        # It cannot store a zero of 0: that overwrites the rest of its word.
        _, zeros, scales, g_idx, values = random_groups(weight, shuffles=True, least_zero=1)
        layer = packer(4, GROUP, *weight.shape[::-1], bias=False)
        layer.pack(linear_with(values), scales.float(), zeros.float(), g_idx.int())
        return layer.state_dict(), values

    twin = write(tmp_path, "mixtral", pack, GPTQ | {"desc_act": True})
    assert_agree(load(tmp_path, **ASK, **where), twin)


def test_autoawqs_own_packer(where, tmp_path, monkeypatch):
    file = module_of("awq", "modules/linear/gemm.py")
    bare = types.ModuleType("awq")
    bare.__path__ = [str(file.parents[2])]
    monkeypatch.setitem(sys.modules, "awq", bare)
    packer = runpy.run_path(file)["WQLinear_GEMM"]

    def pack(weight):
        _, zeros, scales, _, values = random_groups(weight)
        layer = packer.from_linear(linear_with(values), 4, GROUP, False, scales.T, zeros.T)
        return layer.state_dict(), values

    twin = write(tmp_path, "mixtral", pack, AWQ)
    assert_agree(load(tmp_path, **ASK, **where), twin)


def compressed(preset, **changes):
    """compressed-tensors' own packer and configuration, for one of its schemes."""
    library = pytest.importorskip("compressed_tensors")
    schemes, compressors = library.quantization, library.compressors
    scheme = schemes.preset_name_to_scheme(preset, ["Linear"])
    scheme.weights = schemes.QuantizationArgs(**scheme.weights.model_dump() | changes)
    scheme.format = compressors.format.infer_module_format(nn.Linear, scheme)
    compressor = compressors.BaseCompressor.get_value_from_registry(scheme.format.value)

    def pack(weight):
        layer = linear_with(weight)
        schemes.initialize_module_for_quantization(layer, scheme)
        layer.weight_scale.uniform_(0.01, 0.02).copy_(layer.weight_scale.half())
        if not scheme.weights.symmetric:
            layer.weight_zero_point.random_(-8, 8)
        tensors = compressor.compress(layer.state_dict(), scheme)
        return tensors, compressor.decompress(tensors, scheme)["weight"]

    config = schemes.QuantizationConfig(
        config_groups={"group_0": scheme}, format=scheme.format, quantization_status="compressed"
    )
    return pack, config.model_dump(mode="json")


@pytest.mark.parametrize(
    ("family", "preset", "changes"),
    [
        ("llama", "W4A16", {"group_size": 32}),
        ("llama", "W4A16", {"group_size": None, "strategy": "channel"}),
        ("qwen3_moe", "W4A16_ASYM", {}),
        ("mixtral", "FP8_DYNAMIC", {}),
        ("qwen3_moe", "FP8_BLOCK", {}),
    ],
)
def test_compressed_tensors_own_packer(family, preset, changes, where, tmp_path):
    twin = write(tmp_path, family, *compressed(preset, **changes))
    model = load(tmp_path, **ASK, **where)
    assert_agree(model, twin)
    assert_saves_the_same(model, tmp_path)


@pytest.mark.parametrize(
    ("preset", "message"),
    [
        ("W8A16", "num_bits is 8"),
        ("W8A8", "format is 'int-quantized'"),
        ("FP8", "input_activations are static"),
        ("NVFP4A16", "format is 'nvfp4-pack-quantized'"),
    ],
)
def test_other_compressed_tensors_schemes_are_refused(preset, message, tmp_path):
    write(tmp_path, "llama", awq, compressed(preset)[1])
    with pytest.raises(NotImplementedError, match=message):
        load(tmp_path, **ASK)


QUERY, EXPERT = "model.layers.0.self_attn.q_proj.", "model.layers.0.block_sparse_moe.experts."
WORD = {"dtype": torch.int32}


@pytest.mark.parametrize(
    ("name", "settings", "tensors", "message"),
    [
        ("gptq", {"bits": 8}, {}, "bits is 8, and aicf reads 4"),
        ("gptq", {"checkpoint_format": "marlin"}, {}, "checkpoint_format is 'marlin'"),
        ("gptq", {"is_marlin_format": True}, {}, "is_marlin_format is True"),
        ("gptq", {"group_size": 32}, {}, r"qzeros is torch.int32 \[2, \d+\], and not"),
        ("gptq", {}, {QUERY + "qweight": torch.zeros(32, 128, **WORD)}, "q_proj: its qweight"),
        ("gptq", {}, {QUERY + "qzeros": None}, "q_proj: it has no qzeros"),
        ("gptq", {}, {QUERY + "g_idx": torch.full((128,), 9, **WORD)}, "q_proj: its g_idx"),
        ("gptq", {}, {QUERY + "rotation": torch.ones(4)}, "unknown tensor rotation"),
        ("gptq", {}, {QUERY + "bias": torch.ones(128)}, "has a bias"),
        ("gptq", {}, {EXPERT + "1.w2.bias": torch.ones(128)}, "1.w2: it has a bias"),
        ("gptq", {}, {EXPERT + "1.w3.qweight": None}, "experts.1.w3: it has no qweight"),
        ("gptq", {}, {EXPERT + "3.w1.scales": torch.ones(1)}, "no such expert"),
        ("gptq", {}, {EXPERT + "down_proj_shift": torch.ones(1)}, "unknown tensor down_proj_shift"),
        ("awq", {"version": "gemv"}, {}, "version is 'gemv'"),
        ("awq", {"quant_method": "gptq"}, {}, "its qweight is"),
        (
            "awq",
            {},
            {"model.embed_tokens.qweight": torch.ones(1)},
            "no quantised form of Embedding",
        ),
        ("awq", {}, {EXPERT + "act_fn.scales": torch.ones(1)}, "no quantised form of SiLU"),
        ("fp8", {"activation_scheme": "static"}, {}, "activation_scheme is 'static'"),
        ("fp8", {"weight_block_size": None}, {}, "weight_block_size is None"),
        ("fp8", {}, {QUERY + "weight_scale_inv": None}, "it has no weight_scale_inv"),
        ("fp8", {}, {QUERY + "weight": torch.ones(128, 128).to(torch.float8_e5m2)}, "e5m2"),
    ],
)
def test_an_unknown_layout_is_refused_by_name(name, settings, tensors, message, tmp_path):
    write(tmp_path, "mixtral", *FORMATS[name])
    edit(tmp_path, tensors, **settings)
    with pytest.raises(NotImplementedError, match=message):
        load(tmp_path, **ASK)


def test_biases_of_zeros_are_passed_over(tmp_path):
    twin = write(tmp_path, "mixtral", *FORMATS["gptq"])
    scales = {x: y for x, y in load_file(tmp_path / "model.safetensors").items() if "scales" in x}
    edit(tmp_path, {x.replace("scales", "bias"): 0 * y[0] for x, y in scales.items()})
    assert_agree(load(tmp_path, **ASK), twin)


def test_a_quantised_head_loads_unless_it_is_tied(tmp_path):
    twin = write(tmp_path, "llama", *FORMATS["gptq"])
    tensors, values = gptq()(twin.lm_head.weight)
    twin.lm_head.weight = nn.Parameter(values)
    edit(tmp_path, {"lm_head." + x: y.contiguous() for x, y in tensors.items()}, lm_head=True)
    with pytest.raises(NotImplementedError, match="lm_head: the model ties its weight"):
        load(tmp_path, **ASK)
    assert_agree(load(tmp_path, **ASK, tie_word_embeddings=False), twin)


def test_gptq_modules_may_have_groups_of_their_own(tmp_path):
    def pack(weight):
        return gptq(group=32 if weight.shape[1] == 256 else GROUP)(weight)

    dynamic = {"+:.*down_proj": {"group_size": 32}, "-:.*head": {}}
    twin = write(tmp_path, "llama", pack, GPTQ | {"dynamic": dynamic})
    assert_agree(model := load(tmp_path, **ASK), twin)
    assert_saves_the_same(model, tmp_path)


def test_older_compressed_tensors_call_themselves_frozen(tmp_path):
    pack, config = compressed("FP8_DYNAMIC")
    twin = write(tmp_path, "llama", pack, config | {"quantization_status": "frozen"})
    assert_agree(load(tmp_path, **ASK), twin)


def test_uneven_groups_compile_and_dequantise(tmp_path):
    twin = write(tmp_path, "mixtral", *FORMATS["gptq_uneven"])
    model = load(tmp_path, **ASK)
    ours, theirs = (x.model.layers[0].mlp.experts for x in (model, twin))
    assert ours.down_proj.padding and torch.equal(ours.down_proj.dequantize(), theirs.down_proj)
    assert_agree(torch.compile(model, backend="eager", fullgraph=True), twin)


def test_a_g_idx_of_zeros_is_not_taken_for_one_group(tmp_path):
    write(tmp_path, "mixtral", gptq(group=16), GPTQ | {"group_size": 16})
    edit(tmp_path, {QUERY + "g_idx": torch.zeros(128, **WORD)})
    with pytest.raises(NotImplementedError, match="gives 128 columns to a group of 16"):
        load(tmp_path, **ASK)


def test_settings_from_another_file_can_be_given_with_the_config(tmp_path):
    twin = write(tmp_path, "llama", *FORMATS["gptq_g_idx"])
    twin.config.save_pretrained(tmp_path)
    config = transformers.AutoConfig.from_pretrained(tmp_path)
    config.quantization_config = GPTQ
    assert_agree(load(tmp_path, **ASK, config=config), twin)


def test_stacked_codes_with_unknown_scales_are_not_taken_for_floats(tmp_path):
    write(tmp_path, "mixtral", *FORMATS["fp8"])
    tensors = dict.fromkeys(x for x in load_file(tmp_path / "model.safetensors") if EXPERT in x)
    for name, shape in ("gate_up_proj", (3, 512, 128)), ("down_proj", (3, 128, 256)):
        tensors[EXPERT + name] = torch.ones(shape).to(torch.float8_e4m3fn)
        tensors[EXPERT + name + "_scale"] = torch.ones(3)
    edit(tmp_path, tensors)
    with pytest.raises(NotImplementedError, match=r"gate_up_proj: .* lacks block scales"):
        load(tmp_path, **ASK)


def test_a_layer_under_an_unknown_name_is_not_left_random(tmp_path):
    write(tmp_path, "llama", *FORMATS["awq"])
    stored = load_file(tmp_path / "model.safetensors")
    own = [key for key in stored if "up_proj" in key]
    edit(tmp_path, dict.fromkeys(own) | {x.replace("up_", "in_"): stored[x].clone() for x in own})
    with pytest.raises(NotImplementedError, match=r"in_proj: .* lacks layers.0.mlp.up_proj.weight"):
        load(tmp_path, **ASK)


@pytest.mark.gpu
def test_loading_peaks_at_the_packed_size_and_one_layer(tmp_path):
    sizes = {"hidden_size": 512, "intermediate_size": 2048, "num_hidden_layers": 12}
    model = model_of("llama", **sizes).to("cuda", torch.bfloat16)
    layer = sum(x.nbytes for x in model.model.layers[0].parameters())
    quantize(model, "int4")
    model.save_pretrained(tmp_path)
    torch.cuda.reset_peak_memory_stats()
    before = torch.cuda.memory_allocated()
    load(tmp_path, **ASK, device_map="cuda")
    packed = (tmp_path / "model.safetensors").stat().st_size
    assert torch.cuda.max_memory_allocated() - before <= packed + layer


def test_offloading_is_refused(tmp_path):
    write(tmp_path, "llama", *FORMATS["awq"])
    with pytest.raises(NotImplementedError, match="device_map offloads"):
        load(tmp_path, **ASK, device_map={"": "disk"})


def test_base_models_other_dtypes_pickles_and_stacked_experts_load(tmp_path):
    twin = write(tmp_path, "mixtral", *FORMATS["fp8"])
    base = transformers.AutoModel.from_pretrained(tmp_path, **ASK)
    torch.testing.assert_close(base(TOKENS)[0], twin.model(TOKENS)[0], rtol=1e-4, atol=1e-4)
    assert {x.dtype for x in load(tmp_path, **ASK, dtype="bfloat16").parameters()} == {
        torch.bfloat16
    }

    stored = load_file(tmp_path / "model.safetensors")
    stacked = dict.fromkeys(key for key in stored if key.startswith(EXPERT))
    for name, parts in ("gate_up_proj", ["w1", "w3"]), ("down_proj", ["w2"]):
        for suffix in "", "_scale_inv":
            each = [[stored[f"{EXPERT}{i}.{x}.weight{suffix}"] for x in parts] for i in range(3)]
            stacked[EXPERT + name + suffix] = torch.stack([torch.cat(x) for x in each])
    edit(tmp_path, stacked)
    assert_agree(load(tmp_path, **ASK), twin)

    torch.save(load_file(tmp_path / "model.safetensors"), tmp_path / "pytorch_model.bin")
    assert_agree(load(tmp_path, **ASK, use_safetensors=False), twin)


def is_ours(model):
    return isinstance(getattr(model, "hf_quantizer", None), quantizer.AicfQuantizer)


def test_another_back_end_is_not_displaced_unasked(tmp_path, monkeypatch):
    twin = write(tmp_path / "gptq", "llama", *FORMATS["gptq"])
    monkeypatch.setitem(quantizer.BACK_ENDS, "gptq", "a_package_that_is_not_installed")
    assert_agree(load(tmp_path / "gptq"), twin)

    write(tmp_path / "fp8", "llama", *FORMATS["fp8"])
    theirs = transformers.FineGrainedFP8Config(dequantize=True)
    assert not is_ours(load(tmp_path / "fp8", quantization_config=theirs))

    write(tmp_path / "w4", "llama", *compressed("W4A16"))
    edit(tmp_path / "w4", ignore=["lm_head"])
    assert not is_ours(load(tmp_path / "w4")) and is_ours(load(tmp_path / "w4", **ASK))


def test_what_transformers_reads_by_itself_stays_readable(tmp_path, monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    write(tmp_path, "llama", *FORMATS["fp8"])
    assert is_ours(load(tmp_path))
    edit(tmp_path, activation_scheme="static")
    with pytest.warns(UserWarning, match="activation_scheme is 'static'.* left to Transformers"):
        assert not is_ours(load(tmp_path))


def test_importing_aicf_is_enough_and_imports_nothing(tmp_path, python):
    write(tmp_path, "llama", *FORMATS["awq"])
    program = """
        import sys, aicf
        assert not {"torch", "transformers", "numpy"} & set(sys.modules)
        import transformers
        transformers.logging.disable_progress_bar()
        model = transformers.LlamaForCausalLM
        assert "aicf.torch" not in sys.modules
        sys.modules["gptqmodel"] = None
        print(type(model.from_pretrained(sys.argv[1]).model.layers[0].mlp.up_proj).__name__)
    """
    assert python(program, tmp_path) == "QuantizedLinear"


@pytest.mark.parametrize(
    ("family", "kind", "group", "sizes", "method"),
    [
        ("llama", "int4", 128, {"intermediate_size": 160}, "compressed-tensors"),
        ("llama", "int4", None, {}, "compressed-tensors"),
        ("qwen3_moe", "int4", 64, {}, "compressed-tensors"),
        ("llama", "fp8", None, {}, "compressed-tensors"),
        ("mixtral", "fp8", 128, {}, "fp8"),
        ("mixtral", "fp8", 128, {"intermediate_size": 160}, None),
        ("gpt_oss", "int4", 128, {}, None),
        ("gpt2", "int4", 128, {}, None),
    ],
)
def test_a_quantised_model_saves_for_aicf_and_for_the_formats_own_library(
    family, kind, group, sizes, method, tmp_path
):
    model = model_of(family, **sizes)
    report = quantize(model, kind, group)
    assert report.left == {"lm_head": "it is a head"}
    model.save_pretrained(tmp_path)
    assert_agree(load(tmp_path, **ASK), model)
    if method == "compressed-tensors":
        pytest.importorskip("compressed_tensors")
        config = transformers.CompressedTensorsConfig(dequantize=True)
    elif method == "fp8":
        config = transformers.FineGrainedFP8Config(dequantize=True)
    else:
        return
    theirs = load(tmp_path, quantization_config=config)
    assert not is_ours(theirs)
    assert_agree(model, theirs)


@pytest.mark.parametrize("last", [0, 2, 11])  # the last of these is amid the experts' second weight
def test_running_out_of_memory_loses_no_weight(last, tmp_path, monkeypatch):
    module, calls = sys.modules[quantize.__module__], itertools.count()

    def failing(*arguments, to_int4=module.to_int4):
        if next(calls) == last:
            raise torch.OutOfMemoryError
        return to_int4(*arguments)

    monkeypatch.setattr(module, "to_int4", failing)
    model = model_of("mixtral")
    experts = model.model.layers[0].mlp.experts
    before = copy.deepcopy(experts.state_dict())
    with pytest.raises(torch.OutOfMemoryError):
        quantize(model, "int4")
    torch.testing.assert_close(experts.state_dict(), before, rtol=0, atol=0)
    model.save_pretrained(tmp_path)
    assert torch.equal(logits(load(tmp_path, **ASK if last else {})), logits(model))


def test_layers_that_transformers_would_join_are_saved_apart(tmp_path):
    config = transformers.AutoConfig.for_model("jina_embeddings_v3", **SIZES, intermediate_size=64)
    model = transformers.AutoModelForMaskedLM.from_config(config).eval()
    quantize(model, "int4", 64)
    model.save_pretrained(tmp_path)
    assert_agree(type(model).from_pretrained(tmp_path, **ASK), model)


def test_a_quantised_model_generates_and_compiles_whole(where):
    model = model_of("qwen3_moe").to(where["device_map"], where["dtype"])
    model.set_attn_implementation("eager")  # compiled sdpa gets a mask, and so another GPU kernel
    quantize(model, "int4")
    expected, tokens = logits(model), TOKENS.to(model.device)
    aicf.torch.accelerate(model)
    generated = model.generate(tokens, max_new_tokens=2, do_sample=False)
    assert torch.equal(generated[:, 5].cpu(), expected[:, -1].argmax(-1))
    compiled = torch.compile(model, backend="aot_eager", fullgraph=True)
    torch.testing.assert_close(compiled(tokens, use_cache=False).logits.cpu(), expected)
