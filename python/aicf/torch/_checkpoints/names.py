"""What checkpoints call a model's modules, by the rules that Transformers has for each model."""

import re
from typing import Any

from transformers.conversion_mapping import get_model_conversion_mapping
from transformers.core_model_loading import MergeModulelist, WeightConverter, WeightRenaming

EXPERT_PART = re.compile(r"\*\\?\.(\w+)\\?\.weight\$?$")


class Names:
    def __init__(self, model: Any) -> None:
        rules = get_model_conversion_mapping(model)
        self.renamings = [rule for rule in rules if isinstance(rule, WeightRenaming)]
        self.converters = [rule for rule in rules if isinstance(rule, WeightConverter)]
        self.modules = dict(model.named_modules(remove_duplicate=False))
        self.prefix = model.base_model_prefix + "."

    def renamed(self, path: str) -> str:
        """A module's path in the model, from its path in the checkpoint."""
        key = path + ".weight"
        for rule in self.renamings:
            key, _ = rule.rename_source_key(key)
        return key.rpartition(".")[0]

    def found(self, path: str) -> str | None:
        """A base model and one with a head can load each other's checkpoints."""
        paths = path, self.prefix + path, path.removeprefix(self.prefix)
        return next((each for each in paths if each in self.modules), None)

    def is_converted(self, key: str) -> bool:
        """Whether Transformers would split, join or permute a tensor of this name."""
        return any(rule.rename_source_key(key)[1] for rule in self.converters)

    def is_converted_back(self, keys: list[str]) -> bool:
        """The same for saving, of any of these tensors of the model."""
        rules = [rule.reverse_transform() for rule in self.converters]
        return any(rule.rename_source_key(key)[1] for rule in rules for key in keys)

    def parts_of(self, path: str, projection: str) -> list[str]:
        """The names of the matrices that make up one expert's rows of a projection."""
        for rule in self.converters:
            parts = [x[1] for pattern in rule.source_patterns if (x := EXPERT_PART.search(pattern))]
            is_merge = parts and isinstance(rule.operations[0], MergeModulelist)
            if is_merge and len(rule.target_patterns) == 1:
                key, _ = rule.rename_source_key(f"{path}.0.{parts[0]}.weight")
                if key == f"{path}.{projection}":
                    return parts
        is_split = projection == "gate_up_proj" and self.modules[path].is_concatenated
        return ["gate_proj", "up_proj"] if is_split else [projection]
