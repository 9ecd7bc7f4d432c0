from typing import TypeVar

from torch import nn

Model = TypeVar("Model", bound=nn.Module)


def patch_transformers(model: Model) -> Model:
    """Makes the hyper-connections of a Hugging Face DeepSeek-V4 model fused ones, and returns it.

    Only their classes change, so parameters, hooks and state-dict keys stay as they are.
    """
    from tilewright.nn.deepseek_v4 import FUSED

    found = {name: part for name, part in model.named_modules() if isinstance(part, tuple(FUSED))}
    if not found:
        raise ValueError(f"argument 'model' has no {' or '.join(kind.__name__ for kind in FUSED)}")
    for name, part in found.items():
        if type(part) not in FUSED and not isinstance(part, tuple(FUSED.values())):
            raise TypeError(
                f"argument 'model' has a {type(part).__name__} at '{name}', which may compute "
                "something else; patch a model before its modules are wrapped or sharded"
            )
    for part in found.values():
        part.__class__ = FUSED.get(type(part), type(part))
    return model
