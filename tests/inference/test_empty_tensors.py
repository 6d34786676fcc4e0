"""A declared extent of 0 is a free axis, and nothing passes on empty tensors."""

import json

import models
import numpy as np
import onnx
import pytest

from ascendbench.cli import main
from ascendbench.inference import graphs

WEIGHTS = np.random.default_rng(0).standard_normal((13, 100), dtype=np.float32)


def regression(folder, **options):
    """As Paddle2ONNX has written it, with a batch of 0 on every value."""
    nodes = [("MatMul", "x w", "product"), ("Neg", "product", "y")]
    path = folder / "zero.onnx"
    model = onnx.load(
        models.save(path, [("x", "float32", [0, 13])], [("y", "float32", [0, 100])], nodes, {"w": WEIGHTS})
    )
    onnx.save(onnx.shape_inference.infer_shapes(model), path, **options)
    return path


def finds_nothing(folder, *more_outputs):
    outputs = [("found", "int64", [1, "n"]), *((name, "float32", [4]) for name in more_outputs)]
    nodes = [("Sub", "x x", "zeros"), ("NonZero", "zeros", "found")]
    return models.save(folder / "nothing.onnx", [("x", "float32", [4])], outputs, nodes)


def run_infer(*words):
    """Runs the command in this process, which is on the emulator already."""
    return main(["infer", *map(str, words), "--loop=1"])


@pytest.mark.parametrize("options", [{}, {"save_as_external_data": True}], ids=["whole", "external weights"])
def test_the_reference_takes_any_batch(tmp_path, options):
    x = np.ones((5, 13), np.float32)
    assert np.allclose(graphs.Reference(regression(tmp_path, **options))([x])[0], -x @ WEIGHTS, atol=1e-5)


@pytest.mark.emulated(faults=("wrong-model@1",))
def test_a_batch_of_0_is_free_and_is_really_compared(tmp_path, capfd):
    path = regression(tmp_path)
    assert run_infer(path, "--json") == 0
    assert json.loads(capfd.readouterr().out)["shapes"] == [[1, 13]]
    assert run_infer(path, "--device=1") == 1


@pytest.mark.emulated
def test_empty_inputs_are_refused(tmp_path, capfd):
    np.save(tmp_path / "empty.npy", np.zeros((0, 13), np.float32))
    for words in (
        [regression(tmp_path), "--input-shape=x:0,13"],
        [regression(tmp_path), "--input", tmp_path / "empty.npy"],
        [models.embedding(tmp_path), "--input-shape=ids:1,0"],
    ):
        assert run_infer(*words) == 2
        assert "the inputs are empty" in capfd.readouterr().err


@pytest.mark.emulated
def test_an_output_that_is_always_empty_does_not_pass(tmp_path, capfd):
    assert run_infer(finds_nothing(tmp_path)) == 2
    assert "every output of the model is empty" in capfd.readouterr().err
    assert run_infer(finds_nothing(tmp_path, "zeros"), "--json") == 0
    assert [each["passed"] for each in json.loads(capfd.readouterr().out)["accuracy"]] == [None, True]
    run_infer(finds_nothing(tmp_path, "zeros"))
    assert "Not checked, because it was empty on every sample: found" in capfd.readouterr().out
