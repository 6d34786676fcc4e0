"""Real models with real weights, from Hugging Face."""

import re
import shlex

import numpy as np
import pytest
import torch
from huggingface_hub import hf_hub_download
from safetensors.torch import load_file
from torch import nn

from ascendbench.cli import main
from ascendbench.inference import AclInference, convert, error_of, export_onnx, graphs

pytestmark = [pytest.mark.acceptance, pytest.mark.emulated]


@pytest.fixture
def minilm():
    return hf_hub_download("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx")


@pytest.mark.parametrize(
    ("options", "tolerance"),
    [({}, 1e-5), ({"dims": [(1, 7) * 3, (4, 32) * 3, (2, 128) * 3], "precision": "fp16"}, 2e-2)],
)
def test_minilm(minilm, options, tolerance):
    import onnxruntime

    path, reference, random = convert(minilm, **options), onnxruntime.InferenceSession(minilm), np.random.default_rng(0)
    for binding in ("ctypes", "pyacl"):
        with AclInference(path, binding=binding) as session:
            for shape in [(4, 32), (1, 7), (2, 128)]:
                feed = {
                    node.name: random.integers(0, 30522 if node.name == "input_ids" else 2, shape)
                    for node in session.inputs
                }
                feed["attention_mask"][:, 0] = 1
                assert error_of(session(feed)[0], reference.run(None, feed)[0]).relative <= tolerance


def test_batch_sizes_for_minilm_with_the_example_that_is_offered(minilm, tmp_path, capfd):
    words = ["convert", minilm, "-o", str(tmp_path / "m.om"), "--batch-sizes=1,4,16"]
    assert main(words) == 2
    assert main([*words, *shlex.split(re.search("--input-shape .*", capfd.readouterr().err)[0])]) == 0


class Block(nn.Module):
    def __init__(self, inward, outward):
        super().__init__()
        stride = outward // inward
        self.conv1, self.bn1 = nn.Conv2d(inward, outward, 3, stride, 1, bias=False), nn.BatchNorm2d(outward)
        self.conv2, self.bn2 = nn.Conv2d(outward, outward, 3, 1, 1, bias=False), nn.BatchNorm2d(outward)
        projection = [nn.Conv2d(inward, outward, 1, 2, bias=False), nn.BatchNorm2d(outward)]
        self.downsample = nn.Sequential(*projection * (stride - 1))

    def forward(self, x):
        return (self.downsample(x) + self.bn2(self.conv2(self.bn1(self.conv1(x)).relu()))).relu()


@pytest.fixture
def resnet18(tmp_path):
    """The ONNX file, some images, and what torch makes of them."""
    model = nn.Sequential()
    parts = {"conv1": nn.Conv2d(3, 64, 7, 2, 3, bias=False), "bn1": nn.BatchNorm2d(64), "relu": nn.ReLU()}
    parts["pool"] = nn.MaxPool2d(3, 2, 1)
    for stage, (inward, outward) in enumerate([(64, 64), (64, 128), (128, 256), (256, 512)], 1):
        parts[f"layer{stage}"] = nn.Sequential(Block(inward, outward), Block(outward, outward))
    for name, part in {
        **parts,
        "mean": nn.AdaptiveAvgPool2d(1),
        "flat": nn.Flatten(),
        "fc": nn.Linear(512, 1000),
    }.items():
        model.add_module(name, part)
    model.load_state_dict(load_file(hf_hub_download("timm/resnet18.a1_in1k", "model.safetensors")))
    images = torch.randn(8, 3, 224, 224, generator=torch.Generator().manual_seed(0))
    export_onnx(model.eval(), {"images": images[:2]}, tmp_path / "resnet18.onnx", {"images": [0]})
    return tmp_path / "resnet18.onnx", images.numpy(), model(images).detach().numpy()


def test_resnet18_with_batch_gears(resnet18):
    onnx, images, expected = resnet18
    path, reference = convert(onnx, batch_sizes=[1, 4, 8]), graphs.Reference(onnx)
    for binding in ("ctypes", "pyacl"):
        with AclInference(path, binding=binding) as session:
            for batch in (4, 1, 8):
                (result,) = session(images[:batch])
                assert error_of(result, reference([images[:batch]])[0]).relative < 1e-5
                assert error_of(result, expected[:batch]).relative < 1e-4
