"""The built-in models. Their weights are seeded random numbers, so nothing is downloaded."""

import functools
from collections.abc import Callable
from typing import NamedTuple

import torch
from torch import nn

from ascendbench.testing import by_level


def _convolution(inward: int, outward: int, size: int, stride: int = 1) -> nn.Module:
    """Makes a convolution with its batch norm folded in, scaled so that values keep their size."""
    layer = nn.Conv2d(inward, outward, size, stride, padding=size // 2)
    nn.init.kaiming_normal_(layer.weight)
    return layer


class Bottleneck(nn.Module):
    """A residual block of ResNet-50."""

    def __init__(self, inward: int, width: int, stride: int) -> None:
        super().__init__()
        layers = [_convolution(inward, width, 1), nn.ReLU(), _convolution(width, width, 3, stride), nn.ReLU()]
        self.branch = nn.Sequential(*layers, _convolution(width, 4 * width, 1))
        self.shortcut = nn.Identity() if inward == 4 * width else _convolution(inward, 4 * width, 1, stride)

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        """Adds the branch to the shortcut. The branch is scaled down, so that float16 does not overflow."""
        return torch.relu(self.shortcut(x) + 0.2 * self.branch(x))


def resnet(width: int, depths: tuple[int, ...]) -> nn.Module:
    """Makes a ResNet with `depths[i]` blocks in stage i, and `width` channels in the first."""
    layers, inward = [_convolution(3, width, 7, 2), nn.ReLU(), nn.MaxPool2d(3, 2, 1)], width
    for stage, depth in enumerate(depths):
        for block in range(depth):
            layers.append(Bottleneck(inward, width << stage, 2 if stage and not block else 1))
            inward = 4 * width << stage
    return nn.Sequential(*layers, nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(inward, 1000))


class EncoderLayer(nn.Module):
    """A layer of a BERT encoder, with heads of 64 channels."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.heads = width // 64
        self.project, self.merge = nn.Linear(width, 3 * width), nn.Linear(width, width)
        self.feed = nn.Sequential(nn.Linear(width, 4 * width), nn.GELU(), nn.Linear(4 * width, width))
        self.first, self.second = nn.LayerNorm(width), nn.LayerNorm(width)

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        """Applies attention and then the feed-forward network to a (batch, tokens, width) tensor."""
        query, key, value = self.project(x).reshape(-1, x.shape[1], 3, self.heads, 64).permute(2, 0, 3, 1, 4).unbind()
        attended = (query @ key.transpose(-1, -2) / 8).softmax(-1) @ value
        x = self.first(x + self.merge(attended.transpose(1, 2).flatten(2)))
        result: torch.Tensor = self.second(x + self.feed(x))
        return result


def encoder(vocabulary: int, width: int, depth: int) -> nn.Module:
    """Makes an embedding that is followed by `depth` encoder layers."""
    return nn.Sequential(nn.Embedding(vocabulary, width), *(EncoderLayer(width) for _ in range(depth)))


class Network(NamedTuple):
    """How to make a built-in model, and what one item of its input looks like."""

    make: Callable[[], nn.Module]
    item_shape: tuple[int, ...]
    vocabulary: int = 0
    """The number of token ids, or 0 if the input is floats."""

    def inputs(self, batch: int, seed: int = 0) -> torch.Tensor:
        """Makes a batch of seeded random inputs."""
        shape, random = (batch, *self.item_shape), torch.Generator().manual_seed(seed)
        if self.vocabulary:
            return torch.randint(self.vocabulary, shape, generator=random)
        return torch.randn(shape, generator=random)


# Above `quick` they have the layers of ResNet-50 and of BERT-base.
NETWORKS = {
    "resnet": by_level(
        quick=Network(lambda: resnet(16, (1, 1)), (3, 64, 64)),
        standard=Network(lambda: resnet(64, (3, 4, 6, 3)), (3, 224, 224)),
    ),
    "encoder": by_level(
        quick=Network(lambda: encoder(1000, 128, 1), (32,), 1000),
        standard=Network(lambda: encoder(30522, 768, 12), (128,), 30522),
    ),
    "linear": Network(lambda: nn.Linear(64, 64), (64,)),  # for checks that make very many calls
}


@functools.cache
def module_of(name: str) -> nn.Module:
    """Returns the built-in model of that name, with the same weights in every process. Do not change it."""
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(0)
        return NETWORKS[name].make().eval().requires_grad_(False)
