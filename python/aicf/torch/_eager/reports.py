"""What `accelerate` has prepared, and what has come of it."""

import collections
import re
from dataclasses import dataclass, field
from typing import NamedTuple

from torch import nn

from aicf.torch._eager.subclass import STATE
from aicf.torch._generate.entry import Generation


def pattern_of(name: str) -> str:
    return re.sub(r"\b\d+\b", "*", name) or "(the model)"


def generate_of(name: str) -> str:
    return f"{name}.generate()".removeprefix(".")


@dataclass(frozen=True)
class Report:
    """Modules go by the names of `named_modules()`."""

    replaced: dict[str, str] = field(default_factory=dict)  # by which op
    fused: dict[str, list[str]] = field(default_factory=dict)  # which calls in its forward
    left: dict[str, str] = field(default_factory=dict)  # why
    # For each language model, why its generate() takes the ordinary loop, or "".
    generate: dict[str, str] = field(default_factory=dict)

    def __str__(self) -> str:
        fused = {name: "; ".join(fusions) for name, fusions in self.fused.items()}
        lines = []
        for title, entries in ("replaced", self.replaced), ("fused in", fused), ("left", self.left):
            rows = collections.Counter((pattern_of(name), text) for name, text in entries.items())
            width = max((len(name) for name, _ in rows), default=0)
            lines.append(f"{title} {len(entries)} module{'' if len(entries) == 1 else 's'}")
            lines += [f"  {n:4}  {name:{width}}  {text}" for (name, text), n in rows.items()]
        for name, reason in self.generate.items():
            path = f"the ordinary loop: {reason}" if reason else "aicf's decode step"
            lines.append(f"{generate_of(name)} takes {path}")
        return "\n".join(lines)


class Calls(NamedTuple):
    served: int
    declined: dict[str, int]  # by the reason


def total(counts: list[Calls]) -> Calls:
    declined = sum((collections.Counter(calls.declined) for calls in counts), collections.Counter())
    return Calls(sum(calls.served for calls in counts), dict(declined))


class Usage(dict[str, Calls]):
    """By the names of `named_modules()`, and "generate()" for a language model's calls of that."""

    def __str__(self) -> str:
        groups = collections.defaultdict(list)
        for name, calls in self.items():
            groups[pattern_of(name)].append(calls)
        width = max(map(len, groups), default=0)
        lines = [f"{'':{width}}    served  declined"]
        for name, (served, declined) in ((name, total(own)) for name, own in groups.items()):
            reasons = "; ".join(
                f"{n}: {why}" if declined.keys() - {why} else why for why, n in declined.items()
            )
            lines.append(
                f"{name:{width}}  {served:8}  {sum(declined.values()):8}  {reasons}".rstrip()
            )
        return "\n".join(lines)


def usage(model: nn.Module) -> Usage:
    """For each accelerated module, the calls that aicf has served and declined, and why."""
    counts = Usage()
    for name, module in model.named_modules():
        layer = vars(module).get(STATE)
        if isinstance(layer, Generation):
            counts[generate_of(name)] = Calls(layer.served, dict(layer.declined))
        if layer is not None and (parts := layer.parts()):
            counts[name] = total([Calls(part.served, dict(part.declined)) for part in parts])
    return counts
