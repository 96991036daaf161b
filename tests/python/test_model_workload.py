"""The workload of a config.json is what the model calls once it is accelerated."""

import json
import re
import subprocess

import pytest
import torch
import transformers

import aicf
import aicf.torch
from aicf.torch._eager.attention import masks
from aicf.torch._fusion import policy

TOKENS = 24
SIZES = {
    **{"vocab_size": 101, "hidden_size": 64, "intermediate_size": 160, "num_hidden_layers": 2},
    **{"num_attention_heads": 4, "num_key_value_heads": 2, "max_position_embeddings": TOKENS},
    **{"pad_token_id": 0, "bos_token_id": 1, "eos_token_id": None},
}
EXPERTS = {"num_experts_per_tok": 2, "moe_intermediate_size": 48}
SHARED = EXPERTS | {"n_routed_experts": 6, "n_group": 1, "topk_group": 1}
LATENT = {"kv_lora_rank": 40, "qk_rope_head_dim": 8, "qk_nope_head_dim": 16, "v_head_dim": 32}
LOCAL = {"head_dim": 32, "sliding_window": 6}
LOCAL["layer_types"] = ["sliding_attention", "full_attention"]
SECTIONS = {"rope_parameters": {"rope_type": "default", "mrope_section": [2, 3, 3]}}
VISION = {"depth": 1, "hidden_size": 16, "num_heads": 1, "out_hidden_size": 16, "embed_dim": 16}
FAMILIES = {
    "llama": {"attention_bias": True},
    "mistral": {"sliding_window": 6},
    "ministral": LOCAL,
    "mixtral": {"num_local_experts": 6},
    "smollm3": {},
    "qwen2": {},
    "qwen2_moe": EXPERTS | {"num_experts": 6, "shared_expert_intermediate_size": 80},
    "qwen3": {"head_dim": 32},
    "qwen3_moe": EXPERTS | {"num_experts": 6, "mlp_only_layers": [0]},
    "gemma": {"head_dim": 32},
    "gemma2": LOCAL,
    "gemma3_text": LOCAL,
    "phi3": {"partial_rotary_factor": 0.5},
    "deepseek_v3": SHARED | LATENT | {"q_lora_rank": 56, "first_k_dense_replace": 1},
    "glm4_moe": SHARED | {"head_dim": 32, "use_qk_norm": True, "attention_bias": True},
    "gpt_oss": LOCAL | {"num_local_experts": 6, "num_experts_per_tok": 2},
    "gpt2": {},
    "gpt_neox": {},
    "bert": {},
    "roberta": {"max_position_embeddings": TOKENS + 2, "pad_token_id": 1},
    "xlm-roberta": {"max_position_embeddings": TOKENS + 2, "pad_token_id": 1},
    "qwen2_vl": SECTIONS,
    "qwen2_5_vl": SECTIONS,
    "qwen3_vl": SECTIONS | {"head_dim": 16},
}
FAMILIES["deepseek_v3"]["num_key_value_heads"] = 4
FAMILIES["gpt2"]["num_key_value_heads"] = FAMILIES["gpt_neox"]["num_key_value_heads"] = 4
GEMMA_3_4B = {"model_type": "gemma3_text", "hidden_size": 2560, "intermediate_size": 10240}
GEMMA_3_4B |= {"num_hidden_layers": 34, "sliding_window": 1024}
LISTED = "gemm|attention|rms_norm|layer_norm|aicf.norm|aicf.project"


@pytest.fixture(autouse=True)
def any_size_is_served(monkeypatch):
    for limit in vars(policy):
        if limit.startswith("CPU_") and limit != "CPU_PACKING_ROWS":
            monkeypatch.setattr(policy, limit, 1 << 40)
    monkeypatch.setattr(masks, "LEAST_SCORES_TO_READ", 0)


@pytest.fixture
def gpu_plugins():
    if all(op.name != "aicf.experts" for op in aicf.ops()):
        pytest.skip("the GPU plugins are not built")


def tiny_model(family, **settings):
    settings = SIZES | FAMILIES[family] | settings
    kind = transformers.AutoModel if "bert" in family else transformers.AutoModelForCausalLM
    if family.endswith("_vl"):
        kind = transformers.AutoModelForImageTextToText
        settings = {"text_config": settings, "vision_config": VISION}
    config = transformers.AutoConfig.for_model(family, **settings)
    return kind.from_config(config, dtype=torch.bfloat16).eval()


def comparable(problem):
    """Without what changes from call to call: indices, and how long a cache's buffers are."""
    problem = re.sub(r"~\S+", "", aicf.explain(problem, device="cpu").problem)
    if "k_lengths" in problem or problem.startswith("aicf.norm_qkv"):
        problem = re.sub(r"(:\d+x\d+x)\d+(x\d+)", r"\1*\2", problem)
        problem = re.sub(r"( bf16:)\d+(x\d+)\1\d+\2(?= i32)", r"\1*\2\1*\2", problem)
    return problem


@torch.no_grad()
def calls_of(model, tokens=TOKENS):
    def ones(*shape):
        return torch.ones(shape, dtype=torch.int64)

    def recorded(function, *arguments, **named):
        with aicf.record() as problems:
            function(*arguments, **named)
        return problems

    aicf.torch.accelerate(model)
    if not model.can_generate():
        model.pooler = None
        calls = recorded(model, ones(1, tokens))
    else:
        calls = recorded(model, ones(1, tokens), logits_to_keep=1)
        for batch in 1, 32:
            cache = model(ones(batch, tokens - 1)).past_key_values
            calls += recorded(model, ones(batch, 1), past_key_values=cache)
            step = recorded(model.generate, ones(batch, 3), max_new_tokens=2)
            calls += [x for x in step if x.startswith("aicf.") or "k_lengths" in x]
    return {comparable(call) for call in calls if re.match(LISTED, call)}


def workload_in(folder):
    return {comparable(problem) for problem in aicf.read_workload(folder, device="cpu")}


@pytest.mark.parametrize("family", FAMILIES)
def test_the_workload_is_what_a_model_calls(tmp_path, family):
    model = tiny_model(family)
    model.config.save_pretrained(tmp_path)
    assert workload_in(tmp_path) == calls_of(model)


@pytest.mark.parametrize(
    ("family", "kind", "group"),
    [("llama", "int4", 32), ("qwen2", "int4", None), ("qwen3", "fp8", 128), ("qwen3", "fp8", None)]
    + [("mixtral", "int4", 32)],
)
def test_so_is_that_of_a_quantised_model(tmp_path, family, kind, group):
    model = tiny_model(family)
    aicf.torch.quantize(model, kind, group)
    model.save_pretrained(tmp_path)
    assert workload_in(tmp_path) == calls_of(model)


def test_so_is_that_of_a_long_window(tmp_path):
    model = tiny_model(
        "mistral", sliding_window=512, max_position_embeddings=520, num_hidden_layers=1
    )
    model.config.save_pretrained(tmp_path)
    assert workload_in(tmp_path) == calls_of(model, 520)


@pytest.mark.parametrize("family", ["mixtral", "qwen2_moe", "qwen3_moe", "deepseek_v3", "glm4_moe"])
def test_on_a_gpu_the_experts_are_one_op_on_what_the_router_gives(tmp_path, gpu_plugins, family):
    model, calls = tiny_model(family), []

    def note(module, inputs):
        operands = *inputs, module.gate_up_proj, module.down_proj
        calls.append(aicf.explain("aicf.experts", *(x.detach() for x in operands)).problem)

    model.model.layers[-1].mlp.experts.register_forward_pre_hook(note)
    model(torch.ones(1, TOKENS, dtype=torch.int64))
    model.config.save_pretrained(tmp_path)
    call = re.sub(r"\+\d+", "", calls[0])  # where its tensors happen to lie
    assert call in map(comparable, aicf.read_workload(tmp_path, device="sm_90"))


def write_config(folder, **settings):
    (folder / "config.json").write_text(json.dumps(settings))
    return folder / "config.json"


@pytest.mark.parametrize("family", [name for name in FAMILIES if not name.endswith("_vl")])
def test_keys_that_are_left_out_have_their_class_defaults(tmp_path, family):
    whole = transformers.AutoConfig.for_model(family).to_diff_dict()
    sizes = (
        "size|_layers|n_embd|n_layer|n_head|positions?(_|$)|attention_heads|expert|rank|qk_.*dim"
    )
    few = {k: v for k, v in whole.items() if re.search(f"{sizes}|type$|v_head|value_h|first_k", k)}
    expected = aicf.read_workload(write_config(tmp_path, **whole), device="cpu")
    assert aicf.read_workload(write_config(tmp_path, **few), device="cpu") == expected


@pytest.mark.parametrize(
    ("whole", "text", "keys"),
    [
        ("gemma3", GEMMA_3_4B, "gemm bf16:2048x2560 bf16:1024x2560.T"),
        ("llava", {"model_type": "llama"}, "gemm bf16:2048x4096 bf16:4096x4096.T"),
        ("llava", {"model_type": "mistral"}, "gemm bf16:2048x4096 bf16:1024x4096.T"),
    ],
)
def test_a_nested_language_model_has_the_dtype_of_the_whole(tmp_path, whole, text, keys):
    file = write_config(tmp_path, model_type=whole, torch_dtype="bfloat16", text_config=text)
    problems = aicf.read_workload(file, device="cpu")
    assert keys in problems
    config = transformers.AutoConfig.from_pretrained(tmp_path)
    config.text_config.dtype = config.dtype
    config.text_config.save_pretrained(tmp_path)
    assert aicf.read_workload(file, device="cpu") == problems


@pytest.mark.parametrize(
    ("quantization", "part"),
    [
        (None, "aicf.experts bf16:32x2048 i64:32x8 bf16:32x8 bf16:128x1536x2048 bf16:128x2048x768"),
        ({"quant_method": "awq"}, "u4:512x2048%1 f16:16x512.T zeros=u8:16x512.T"),
        ({"quant_method": "gptq", "group_size": -1}, "u4:512x2048%1 f16:512x1 group=2048"),
        ({"quant_method": "fp8"}, "f32:4x16 a_scales=f32:16x2048.T group_rows=128 out_dtype=bf16"),
    ],
)
def test_on_hopper_it_has_the_calls_that_are_made_there(tmp_path, gpu_plugins, quantization, part):
    config = transformers.AutoConfig.for_model("qwen3_moe", head_dim=128, dtype="bfloat16")
    write_config(tmp_path, **config.to_diff_dict(), quantization_config=quantization)
    choices = [
        aicf.explain(x, device="sm_90") for x in aicf.read_workload(tmp_path, device="sm_90")
    ]
    assert any(part in choice.problem for choice in choices)
    assert [x.problem for x in choices if (x.variant or "naive/").startswith("naive/")] == []


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"hidden_size": None}, "the key 'hidden_size' is missing"),
        ({"model_type": None}, "the key 'model_type' is missing"),
        ({"model_type": "mixtral", "num_local_experts": 8}, "'num_experts_per_tok' is missing"),
        ({"model_type": "mixtral"}, "the key 'num_local_experts' is missing"),
        ({"model_type": "mamba"}, "does not know the layers of the 'model_type' 'mamba'"),
        ({"model_type": "t5", "hidden_size": None}, "'t5', and the file has no 'hidden_size'."),
        ({"vocab_size": "101"}, "'vocab_size' is '\"101\"', but must be a whole number"),
        ({"num_attention_heads": 0}, "'num_attention_heads' is '0'"),
        ({"num_key_value_heads": 3}, "must be a multiple of 'num_key_value_heads'"),
        ({"quantization_config": {"quant_method": "gptq", "bits": 3}}, "its 'bits' is 3"),
        ({"quantization_config": {"quant_method": "bitsandbytes"}}, "its 'quant_method' is"),
    ],
)
def test_a_config_that_cannot_be_read_is_refused_with_the_key(tmp_path, changes, message):
    file = write_config(tmp_path, **SIZES | {"model_type": "llama"} | changes)
    with pytest.raises(ValueError, match=f"config.json: .*{re.escape(message)}"):
        aicf.read_workload(file)


def test_after_tuning_a_folder_the_models_calls_are_tuned(tmp_path, configure):
    model = tiny_model("llama")
    model.config.save_pretrained(tmp_path / "my model")
    command = [aicf.prefix() / "bin/aicf", "tune", tmp_path / "my model", "--device=cpu"]
    environment = {"AICF_CACHE_DIR": str(tmp_path / "cache")}
    subprocess.run([*command, "--seconds=0.001"], env=environment, check=True, capture_output=True)
    configure()
    calls = [call for call in calls_of(model) if "*" not in call]
    assert {aicf.explain(call, device="cpu").rule for call in calls} == {"tuned"}
