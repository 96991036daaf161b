"""What an accelerated model of Transformers does when `generate()` calls its decoding method.

The rest of this package imports Transformers, and so is imported only once there is such a model.
"""

import copy
from typing import Any

from torch import nn

from aicf._transformers import is_among_its_models, is_recent
from aicf.torch._eager.guards import Stop
from aicf.torch._eager.layers import Counted
from aicf.torch._eager.subclass import DECODING


def can_generate(module: nn.Module) -> bool:
    return is_among_its_models(module) and is_recent() and hasattr(module, "_sample")


class Generation(Counted):
    def __init__(self, inner: Any) -> None:
        super().__init__()
        self.inner = inner  # the layer of its forward, if that has one
        self.reading: Any = None

    def __deepcopy__(self, memo: dict[int, Any]) -> "Generation":
        twin = Generation(copy.deepcopy(self.inner, memo))
        twin.reading = self.reading
        return twin

    def parts(self) -> list[Counted]:
        return self.inner.parts() if self.inner else []

    def call(self, function: Any, inputs: tuple[Any, ...], named: dict[str, Any]) -> Any:
        return (
            self.inner.call(function, inputs, named) if self.inner else function(*inputs, **named)
        )

    def survey(self, model: nn.Module) -> str:
        """Why the model as it is now would take the ordinary loop, if it would."""
        from aicf.torch._generate.structure.reading import Reading

        self.reading = Reading(model)
        return str(self.reading.reason)

    def decode(self, method: str, function: Any, inputs: Any, named: dict[str, Any]) -> Any:
        from aicf.torch._generate.serving import loop_for

        try:
            if DECODING[method]:
                raise Stop(DECODING[method])
            loop = loop_for(self, function, inputs, named)
        except Stop as stop:
            self.declined[str(stop)] += 1
        else:
            result = loop.run()
            if loop.reason:
                self.declined[loop.reason] += 1
            else:
                self.served += 1
            return result
        return function(*inputs, **named)
