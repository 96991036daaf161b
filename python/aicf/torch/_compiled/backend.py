"""The backend that `torch.compile` finds under the name "aicf"."""

from typing import Any

import torch
from torch import fx


def compile_graph(
    graph: fx.GraphModule, inputs: Any, *, mode: str | None = None, options: Any = None
) -> Any:
    """Takes the modes and options of the "inductor" backend."""
    # Importing Inductor takes seconds, which a program that never compiles should not pay.
    from torch._inductor import config

    from aicf.torch._compiled.experts import replace_layers
    from aicf.torch._compiled.rewriting import Rewrite

    replace_layers(graph)
    inductor = torch._TorchCompileInductorWrapper(mode, options, None)
    key = "post_grad_custom_post_pass"
    inductor.config[key] = Rewrite(inductor.config.get(key, getattr(config, key)))
    return inductor(graph, inputs)
