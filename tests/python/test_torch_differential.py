"""Random models get random edits before and after accelerate, and must agree with plain twins."""

import contextlib
import copy
import functools
import inspect
import random
import sys
from unittest import mock

import pytest
import torch
from torch import nn
from torch._dynamo.backends.common import aot_autograd
from torch._functorch.aot_autograd import make_boxed_func
from torch._inductor.decomposition import select_decomp_table
from torch.nn import functional
from torch.overrides import TorchFunctionMode
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_map

import aicf
from aicf.torch import accelerate, restore
from aicf.torch._compiled.rewriting import rewrite

WIDTH, HEADS = 8, 2
# Of the norm of a difference, as a share of the result's.
TOLERANCES = {torch.float64: 1e-9, torch.float32: 1e-3}


def mean_square(x):
    return x.pow(2).mean(-1, keepdim=True)


def turned(x):
    return torch.cat((-x[..., x.shape[-1] // 2 :], x[..., : x.shape[-1] // 2]), dim=-1)


def rotate(q, k, cos, sin):
    cos, sin = cos.unsqueeze(1), sin.unsqueeze(1)
    return q * cos + turned(q) * sin, k * cos + turned(k) * sin


class SpeltNorm(nn.Module):
    def __init__(self, width):
        super().__init__()
        self.weight, self.eps = nn.Parameter(torch.ones(width)), 1e-3

    def forward(self, x):
        return self.weight * (x * torch.rsqrt(mean_square(x) + self.eps))


class OnePlusNorm(SpeltNorm):
    def forward(self, x):
        return (1 + self.weight) * x / (mean_square(x) + self.eps).sqrt()


class MoodyNorm(SpeltNorm):
    def forward(self, x):
        eps = 0.5 if x.dtype == torch.float32 else self.eps * (100 if self.training else 1)
        centred = x - x.mean(-1, keepdim=True)
        return centred * (mean_square(centred) + eps).rsqrt() * self.weight


class SpeltSilu(nn.Module):
    slope = 1.0

    def forward(self, x):
        return x * torch.sigmoid(self.slope * x)


NORMS = [nn.LayerNorm, nn.RMSNorm, SpeltNorm, OnePlusNorm, MoodyNorm]
ACTIVATIONS = [nn.GELU, nn.SiLU, nn.ReLU, SpeltSilu, functools.partial(nn.ReLU, inplace=True)]
FUNCTIONS = [functional.gelu, functional.silu, functional.relu, torch.tanh]


def linear(rng, inputs=WIDTH, outputs=WIDTH):
    return nn.Linear(inputs, outputs, bias=rng.random() < 0.7)


class Mlp(nn.Module):
    def __init__(self, rng):
        super().__init__()
        self.up, self.down = linear(rng, WIDTH, 12), linear(rng, 12)
        self.function, self.drop = rng.choice(FUNCTIONS), nn.Dropout(0.3)

    def forward(self, x):
        return self.drop(self.down(self.function(self.up(x))))


class Gated(nn.Module):
    def __init__(self, rng):
        super().__init__()
        self.gate, self.up, self.down = linear(rng), linear(rng), linear(rng)
        self.act = rng.choice(ACTIVATIONS)()

    def forward(self, x):
        return self.down(self.act(self.gate(x)) * self.up(x))


class Attention(nn.Module):
    def __init__(self, rng):
        super().__init__()
        self.q, self.k, self.v, self.out = (linear(rng) for _ in range(4))

    def forward(self, x):
        heads = (*x.shape[:2], HEADS, -1)
        q = self.q(x).view(heads).transpose(1, 2)
        k = self.k(x).view(heads).transpose(1, 2)
        v = self.v(x).view(heads).transpose(1, 2)
        angles = torch.arange(q[0, 0].numel(), dtype=x.dtype, device=x.device).view(q[:1, 0].shape)
        q, k = rotate(q, k, angles.cos(), angles.sin())
        return self.out(((q @ k.mT).softmax(-1) @ v).transpose(1, 2).flatten(2))


def chain(rng):
    return nn.Sequential(linear(rng), rng.choice(ACTIVATIONS)(), linear(rng))


class Residual(nn.Module):
    def __init__(self, rng):
        super().__init__()
        self.norm = rng.choice(NORMS)(WIDTH)
        self.body = rng.choice([Mlp, Gated, Attention, chain, linear])(rng)
        self.doubles = False

    def forward(self, x):
        y = self.body(self.norm(x))
        return x + (2 * y if self.doubles else y)


class InPlaceResidual(Residual):
    def forward(self, x):
        h = x * 1
        h += self.body(self.norm(h * 1))
        return h


def random_model(rng):
    blocks = (rng.choice([Residual, Residual, InPlaceResidual])(rng) for _ in range(3))
    model = nn.Sequential(*blocks).eval()
    for parameter in model.parameters():
        nn.init.normal_(parameter, std=0.5)
    return model


def skewed(function):
    """Another function under the same name."""

    @functools.wraps(function)
    def wrapper(*inputs, **named):
        result = function(*inputs, **named)
        return tree_map(lambda x: torch.mul(x, 1.25), result)

    return wrapper


class SkewedFunctions(TorchFunctionMode):
    def __torch_function__(self, function, _types, inputs=(), named=None):
        is_hit = function in (functional.linear, torch.rsqrt, functional.layer_norm)
        return (skewed(function) if is_hit else function)(*inputs, **named or {})


class SkewedKernels(TorchDispatchMode):
    def __torch_dispatch__(self, function, _types, inputs=(), named=None):
        result = function(*inputs, **named or {})
        return result * 1.25 if function is torch.ops.aten.addmm.default else result


def plain_class(module):
    return next(cls for cls in type(module).__mro__[::-1] if cls.__name__ == type(module).__name__)


def patch(undo, owner, name):
    undo.enter_context(mock.patch.object(owner, name, skewed(getattr(owner, name))))


# Each of these changes the process. It is made once, for both models.


def patch_forward(rng, model, undo):
    patch(undo, plain_class(rng.choice(list(model.modules()))), "forward")


def patch_call(rng, model, undo):
    patch(undo, plain_class(rng.choice(list(model.modules()))), "__call__")


def patch_functional(rng, _model, undo):
    names = ["linear", "layer_norm", "rms_norm", "gelu", "silu", "relu", "dropout"]
    patch(undo, functional, rng.choice(names))


def patch_torch(rng, _model, undo):
    functions = [(torch, name) for name in ("rsqrt", "sigmoid", "cat", "layer_norm")]
    methods = [(torch.Tensor, name) for name in ("mean", "pow", "__add__", "__mul__", "__neg__")]
    patch(undo, *rng.choice(functions + methods))


def patch_helper(rng, _model, undo):
    patch(undo, sys.modules[__name__], rng.choice(["mean_square", "turned", "rotate"]))


def swap_code(_rng, _model, undo):
    function = inspect.unwrap(turned)
    undo.callback(setattr, function, "__code__", function.__code__)
    function.__code__ = (lambda x: x.flip(-1)).__code__


def set_class_setting(_rng, _model, undo):
    undo.enter_context(mock.patch.object(SpeltSilu, "slope", 1.7))


def enter_mode(rng, _model, undo):
    undo.enter_context(rng.choice([SkewedFunctions, SkewedKernels])())


def hook_every_module(_rng, _model, undo):
    undo.enter_context(nn.modules.module.register_module_forward_hook(lambda _, __, y: y * 1.1))


# And each of these changes a model. It is made in both, with the same random numbers.


def set_settings(rng, model, _undo):
    settings = {"eps": 0.3, "approximate": "tanh", "doubles": True, "p": 0.0, "slope": 0.5}
    settings["function"] = rng.choice(FUNCTIONS)
    for module in model.modules():
        for name, value in settings.items():
            if hasattr(module, name) and rng.random() < 0.5:
                setattr(module, name, value)


def swap_child(rng, model, _undo):
    block, parameter = rng.choice(model), next(model.parameters())
    if isinstance(block.body, Gated):
        block.body.act = rng.choice([nn.Tanh, *ACTIVATIONS])()
    else:
        block.norm = rng.choice(NORMS)(WIDTH).to(parameter)


def wrap_forward(rng, model, _undo):
    module = rng.choice(list(model.modules()))
    module.forward = skewed(module.forward)


def add_hook(rng, model, undo):
    module = rng.choice(list(model.modules()))
    if rng.random() < 0.5:
        undo.enter_context(module.register_forward_hook(lambda _, __, y: y.sin()))
    else:
        undo.enter_context(module.register_forward_pre_hook(lambda _, x: (x[0].sin(),)))


def change_parameters(rng, model, _undo):
    layer = rng.choice([module for module in model.modules() if isinstance(module, nn.Linear)])
    if rng.random() < 0.3 and "forward" not in vars(layer):
        nn.utils.parametrize.register_parametrization(layer, "weight", nn.Tanh())
    elif layer.bias is None:
        layer.bias = nn.Parameter(torch.ones_like(layer.weight[:, 0]))
    else:
        layer.bias = None


def freeze_some(rng, model, _undo):
    for parameter in model.parameters():
        parameter.requires_grad_(rng.random() < 0.3)


def switch_training(_rng, model, _undo):
    model.train(not model.training)


def narrow(_rng, model, _undo):
    model.float()


OF_PROCESS = [patch_forward, patch_call, patch_functional, patch_torch, patch_helper]
OF_PROCESS += [swap_code, set_class_setting, enter_mode, hook_every_module]
OF_MODEL = [set_settings, swap_child, wrap_forward, add_hook, change_parameters]
OF_MODEL += [freeze_some, switch_training, narrow]


def edit(rng, models, undo):
    change, seed = rng.choice(OF_PROCESS + OF_MODEL), rng.random()
    print(change.__name__)
    for model in models if change in OF_MODEL else models[1:]:
        change(random.Random(seed), model, undo)


def results_of(model, x, with_gradients):
    torch.manual_seed(1)
    x = x.detach().requires_grad_(with_gradients and len(x) > 1)
    with torch.set_grad_enabled(with_gradients):
        y = model(x)
    inputs = [each for each in (x, *model.parameters()) if each.requires_grad]
    return [y, *(torch.autograd.grad(y.sin().sum(), inputs) if y.requires_grad else ())]


def assert_agree(rng, models):
    parameter = next(models[0].parameters())
    x = torch.randn(rng.randint(1, 3), rng.randint(1, 4), WIDTH).to(parameter)
    x = x.mT.contiguous().mT if rng.random() < 0.3 else x
    for with_gradients in False, True:
        ours, theirs = (results_of(model, x, with_gradients) for model in models)
        assert ours[0].stride() == theirs[0].stride() or 1 in x.shape
        ours, theirs = (torch.cat([y.flatten() for y in each]) for each in (ours, theirs))
        assert (ours - theirs).norm() <= TOLERANCES[x.dtype] * theirs.norm()


@pytest.mark.parametrize("determinism", [False, "batch_invariant"])  # the second takes every call
def test_no_edit_makes_the_models_differ(determinism, device, configure):
    configure(deterministic=determinism)
    served = 0
    for seed in range(100):
        print("seed", seed)
        rng = random.Random(seed)
        torch.manual_seed(seed)
        plain = random_model(rng).to(device, torch.float64 if device == "cpu" else torch.float32)
        models = [copy.deepcopy(plain), plain]
        with contextlib.ExitStack() as undo, aicf.record() as problems:
            for _ in range(rng.randrange(3)):
                edit(rng, models, undo)
            accelerate(models[0])
            for _ in range(3):
                assert_agree(rng, models)
                edit(rng, models, undo)
            assert_agree(rng, models)
        assert_agree(rng, models)  # with the patches gone
        served += bool(problems)
        restore(models[0])
        with aicf.record() as problems:
            assert_agree(rng, models)
        assert not problems
    assert served > 70


@pytest.mark.parametrize("determinism", [False, "batch_invariant"])
def test_the_compile_pass_changes_no_result(determinism, configure):
    """On the graphs that Inductor would get, but without the seconds that it takes for each."""

    def rewritten(graph, _inputs):
        rewrite(graph.graph)
        graph.recompile()
        return make_boxed_func(graph)

    configure(deterministic=determinism)
    backend = aot_autograd(fw_compiler=rewritten, decompositions=select_decomp_table())
    for seed in range(6):
        rng = random.Random(seed + 100 * bool(determinism))
        torch.manual_seed(seed)
        torch.compiler.reset()
        model = random_model(rng).double()
        with aicf.record() as problems:
            assert_agree(rng, [torch.compile(model, backend=backend), model])
        assert problems


class RotatingWithClosure(nn.Module):
    def forward(self, q, angles):
        q, _ = rotate(q, q, angles.cos(), angles.sin())
        return torch.cond(q.isfinite().all(), lambda x: torch.sin(x), lambda x: -x, (q,))


def test_a_forward_with_a_rotary_embedding_may_give_dynamo_a_closure():
    module, inputs = RotatingWithClosure(), (torch.randn(1, 2, 5, 8), torch.randn(1, 5, 8))
    expected = module(*inputs)
    torch.compiler.reset()
    aicf.torch.accelerate(module)
    torch.testing.assert_close(module(*inputs), expected)
