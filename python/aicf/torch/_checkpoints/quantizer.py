"""aicf as one of Transformers' quantisers, and which checkpoints come to it."""

import copy
import importlib.util
import warnings
from typing import Any

import torch
from transformers.quantizers import auto
from transformers.quantizers.base import HfQuantizer
from transformers.utils.quantization_config import QuantizationConfigMixin

from aicf.torch._checkpoints.configs import READERS, Config, layouts_of
from aicf.torch._checkpoints.loading import Loading, refusal
from aicf.torch._checkpoints.saving import state_of

METHOD = "aicf"
# The packages on which Transformers runs each format by itself.
BACK_ENDS = {"gptq": "gptqmodel", "awq": "gptqmodel", "compressed-tensors": "compressed_tensors"}


class AicfConfig(QuantizationConfigMixin):  # type: ignore[misc]
    """It leads Transformers to our quantiser, and is saved as the format's own configuration."""

    def __init__(self, stored: Config) -> None:
        self.quant_method, self.stored = METHOD, stored

    def to_dict(self) -> Config:
        return copy.deepcopy(self.stored)


@auto.register_quantizer(METHOD)
class AicfQuantizer(HfQuantizer):  # type: ignore[misc]
    requires_calibration = True  # in that `from_pretrained` does not quantise
    is_trainable, is_compileable = False, True

    def validate_environment(self, device_map: Any = None, **_: Any) -> None:
        places = set(map(str, device_map.values())) if isinstance(device_map, dict) else set()
        if "disk" in places or ("cpu" in places and len(places) > 1):
            raise refusal("the checkpoint", "its device_map offloads, and quantised layers do not")

    def _process_model_before_weight_loading(
        self, model: Any, checkpoint_files: list[str] | None = None, **_: Any
    ) -> None:
        if not checkpoint_files:
            raise refusal("the checkpoint", "it is given as a state_dict, and not as files")
        if getattr(model.config, "distributed_config", None) is not None:
            raise refusal("the checkpoint", "quantised layers cannot be sharded over ranks")
        self.loading = Loading(model, checkpoint_files, layouts_of(self.quantization_config.stored))
        self.pre_quantized = False  # or Transformers would not cast the tensors that it renames

    def _process_model_after_weight_loading(self, model: Any, **_: Any) -> Any:
        self.loading.finish()
        del self.loading  # whose open files cannot be copied
        return model

    def get_state_dict_and_metadata(self, model: Any) -> tuple[dict[str, Any], dict[str, str]]:
        return state_of(model), {}

    def is_serializable(self) -> bool:
        return True


def has_other_back_end(method: str) -> bool:
    if not auto.AUTO_QUANTIZER_MAPPING[method].__module__.startswith("transformers."):
        return True
    if method in BACK_ENDS:
        return importlib.util.find_spec(BACK_ENDS[method]) is not None
    has_fp8 = torch.cuda.is_available() and torch.cuda.get_device_capability() >= (8, 9)
    return has_fp8 and importlib.util.find_spec("kernels") is not None


def claim(stored: Config, is_asked: bool) -> AicfConfig | None:
    """The configuration under which aicf loads the checkpoint, if it does."""
    method = stored.get("quant_method")
    is_ours = method in READERS and not stored.get("dequantize")
    if not is_asked and (not is_ours or has_other_back_end(str(method))):
        return None
    try:
        layouts_of(stored)
    except NotImplementedError as error:
        refused = refusal(f"this {method} checkpoint", str(error))
        if is_asked or method in BACK_ENDS:
            raise refused from None
        warnings.warn(f"{refused}; it is left to Transformers", stacklevel=2)
        return None
    return AicfConfig(stored)


def mark_quantized(model: Any, stored: Config) -> None:
    """So that `save_pretrained` writes this format."""
    model.config.quantization_config = AicfConfig(stored)
    model.hf_quantizer = AicfQuantizer(model.config.quantization_config)
