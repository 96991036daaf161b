"""Offers aicf the quantised checkpoints that Transformers loads, whichever is imported first.

Nothing else is imported until `from_pretrained` meets such a checkpoint.
"""

import sys
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any

QUANTIZERS = "transformers.quantizers.auto"
METHODS = ("gptq", "awq", "compressed-tensors", "fp8")
OLDEST = (5, 17)


def is_recent() -> bool:
    return tuple(map(int, sys.modules["transformers"].__version__.split(".")[:2])) >= OLDEST


def is_among_its_models(module: object) -> bool:
    base = getattr(sys.modules.get("transformers.modeling_utils"), "PreTrainedModel", ())
    return isinstance(module, base)


def take_part(quantizers: ModuleType) -> None:
    """A quantiser is registered under one name, and those of the formats are taken. So aicf steps
    in where a checkpoint's configuration is read, and gives it the name of its own quantiser."""
    if not is_recent():
        return
    theirs = quantizers.AutoHfQuantizer.merge_quantization_configs.__func__

    def merge(cls: type, quantization_config: Any, quantization_config_from_args: Any) -> Any:
        stored, given = quantization_config, quantization_config_from_args
        is_asked = isinstance(given, dict) and given == {"quant_method": "aicf"}
        is_offered = given is None and isinstance(stored, dict)
        if is_asked or (is_offered and stored.get("quant_method") in METHODS):
            from aicf.torch._checkpoints.quantizer import claim

            if ours := claim(stored if isinstance(stored, dict) else stored.to_dict(), is_asked):
                return ours
        return theirs(cls, stored, given)

    quantizers.AutoHfQuantizer.merge_quantization_configs = classmethod(merge)


class AfterImport:
    """Finds nothing itself. It has the quantisers' own loader call `take_part`."""

    def find_spec(self, name: str, path: Any, target: Any = None) -> ModuleSpec | None:
        if name != QUANTIZERS:
            return None
        others = (x for x in sys.meta_path if not isinstance(x, AfterImport))
        spec = next(filter(None, (finder.find_spec(name, path, target) for finder in others)), None)
        if spec is not None and spec.loader is not None:
            execute = spec.loader.exec_module

            def exec_module(module: ModuleType) -> None:
                execute(module)
                if module.__name__ == QUANTIZERS:  # some loaders serve many modules
                    take_part(module)

            spec.loader.exec_module = exec_module  # type: ignore[method-assign]
        return spec


def install() -> None:
    if QUANTIZERS in sys.modules:
        take_part(sys.modules[QUANTIZERS])
    else:
        sys.meta_path.insert(0, AfterImport())
