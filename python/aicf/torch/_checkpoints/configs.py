"""From a checkpoint's `quantization_config` to the layouts of its matrices, and back.

A setting that aicf does not know raises NotImplementedError, with its name and value.
"""

from collections.abc import Sequence
from typing import Any

from aicf.torch._checkpoints.layouts import Awq, Fp8, Gptq, Layout, PackQuantized
from aicf.torch._quantized.matrix import require_fp8

Config = dict[str, Any]
EMPTY: tuple[Any, ...] = (None, False, {}, [])


def setting(config: Config, key: str, *known: Any) -> Any:
    """One of the known values. With None among them it may be absent."""
    value = config.get(key)
    value = getattr(value, "value", value)
    value = value.lower() if isinstance(value, str) else value
    if value not in known:
        others = " or ".join(repr(x) for x in known if x not in EMPTY)
        raise NotImplementedError(f"its {key} is {value!r}, and aicf reads {others or 'none'}")
    return value


def require_none(config: Config, *keys: str) -> None:
    for key in keys:
        setting(config, key, *EMPTY)


def group_of(config: Config, default: int | None = None) -> int | None:
    group = config.get("group_size", default)
    if type(group) is not int or not (group > 0 or group == -1):
        raise NotImplementedError(f"its group_size is {group!r}")
    return None if group == -1 else group


def block_of(config: Config, key: str, default: list[int] | None = None) -> Sequence[int]:
    block = config.get(key, default)
    if not isinstance(block, list | tuple) or [type(x) is int and x > 0 for x in block] != [1, 1]:
        raise NotImplementedError(f"its {key} is {block!r}, and aicf reads two lengths")
    return block


def gptq(config: Config) -> list[Layout]:
    setting(config, "bits", 4)
    setting(config, "pack_dtype", "int32", None)
    require_none(config, "is_marlin_format", "rotation", "adapter")
    names = [
        setting(config, key, "gptq", "gptq_v2", None) for key in ("checkpoint_format", "format")
    ]
    offset = 0 if (names[0] or names[1]) == "gptq_v2" else 1
    borrows = "gptqmodel" in str((config.get("meta") or {}).get("quantizer")).lower()
    # Some modules may have settings of their own. A matrix has the layout that its tensors fit.
    overrides = [x for x in (config.get("dynamic") or {}).values() if isinstance(x, dict)]
    return [Gptq(group_of(config | x, 128), offset, borrows) for x in ({}, *overrides)]


def awq(config: Config) -> list[Layout]:
    setting(config, "bits", 4, None)
    setting(config, "zero_point", True, None)
    require_none(config, "rotation", "adapter")
    for key in "version", "format", "checkpoint_format":
        setting(config, key, "gemm", None)
    if config.get("backend") == "llm-awq":
        raise NotImplementedError("its backend is 'llm-awq', which has a layout of its own")
    return [Awq(group_of(config, 128))]


def fp8(config: Config) -> list[Layout]:
    setting(config, "activation_scheme", "dynamic", None)
    setting(config, "fmt", "e4m3", None)
    require_none(config, "modules_to_convert")
    rows, columns = block_of(config, "weight_block_size", [128, 128])
    return [Fp8(columns, rows, "weight_scale_inv")]


def compressed_tensors(config: Config) -> list[Layout]:
    """A matrix has the layout that its tensors fit, so the schemes' targets need no matching."""
    setting(config, "quantization_status", "compressed", "frozen")
    require_none(config, "kv_cache_scheme", "transform_config", "moe_sparsity_config")
    setting(config.get("sparsity_config") or {}, "format", "dense", None)
    schemes = config.get("config_groups")
    if not schemes or not all(isinstance(scheme, dict) for scheme in schemes.values()):
        raise NotImplementedError(f"its config_groups are {schemes!r}")
    return [scheme_layout(scheme, config.get("format")) for scheme in schemes.values()]


def scheme_layout(scheme: Config, format: str | None) -> Layout:
    formats = "pack-quantized", "float-quantized", "naive-quantized"
    format = setting({"format": scheme.get("format") or format}, "format", *formats)
    weights = scheme.get("weights") or {}
    require_none(scheme, "output_activations")
    require_none(weights, "dynamic")
    if format == "pack-quantized":
        setting(weights, "type", "int", None)
        setting(weights, "num_bits", 4)
        require_none(scheme, "input_activations")
        is_grouped = setting(weights, "strategy", "group", "channel") == "group"
        has_order = weights.get("actorder") in ("group", "dynamic", True)
        group = group_of(weights) if is_grouped else None
        return PackQuantized(
            group, setting(weights, "symmetric", True, False, None) is not False, has_order
        )
    setting(weights, "type", "float")
    setting(weights, "num_bits", 8)
    setting(weights, "symmetric", True, None)
    activations = scheme.get("input_activations")
    if activations and (activations.get("type"), activations.get("dynamic")) != ("float", True):
        raise NotImplementedError("its input_activations are static, or are not fp8")
    if setting(weights, "strategy", "channel", "block") == "channel":
        return Fp8(None, 1, "weight_scale")
    rows, columns = block_of(weights, "block_structure")
    return Fp8(columns, rows, "weight_scale")


READERS = {"gptq": gptq, "awq": awq, "fp8": fp8, "compressed-tensors": compressed_tensors}


def layouts_of(config: Config) -> list[Layout]:
    layouts = READERS[setting(config, "quant_method", *READERS)](config)
    if any(isinstance(layout, Fp8) for layout in layouts):
        require_fp8()
    return layouts


def config_for(layout: Layout, unquantized: list[str]) -> Config:
    """Of a model that `quantize` has rounded, but for these linear layers."""
    if isinstance(layout, Gptq):
        config = {"quant_method": "gptq", "checkpoint_format": "gptq", "bits": 4, "sym": True}
        return config | {"group_size": layout.group or -1, "desc_act": False}
    if isinstance(layout, Fp8) and layout.group:
        config = {"quant_method": "fp8", "fmt": "e4m3", "activation_scheme": "dynamic"}
        blocks = [layout.group_rows, layout.group]
        return config | {"weight_block_size": blocks, "modules_to_not_convert": unquantized}
    is_fp8 = isinstance(layout, Fp8)
    format = "float-quantized" if is_fp8 else "pack-quantized"
    weights: Config = {"num_bits": 8 if is_fp8 else 4, "type": "float" if is_fp8 else "int"}
    weights |= {"strategy": "group" if layout.group else "channel", "group_size": layout.group}
    weights |= {"symmetric": True, "dynamic": False}
    return {
        "quant_method": "compressed-tensors",
        "quantization_status": "compressed",
        "format": format,
        "config_groups": {"group_0": {"targets": ["Linear"], "format": format, "weights": weights}},
        "ignore": unquantized,
    }
