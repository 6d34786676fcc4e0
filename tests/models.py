"""Small ONNX models."""

import numpy as np
import onnx
from onnx import helper, numpy_helper

from ascendbench.dtypes import dtype_of


def save(path, inputs, outputs, nodes, weights=(), opset=17, **options):
    """Ports are (name, dtype, shape), and nodes (operator, inputs, output)."""
    ports = [[helper.make_tensor_value_info(n, dtype_of(t).onnx, s) for n, t, s in side] for side in (inputs, outputs)]
    made = [helper.make_node(operator, sources.split(), [result], result) for operator, sources, result in nodes]
    tensors = [numpy_helper.from_array(value, name) for name, value in dict(weights).items()]
    graph = helper.make_graph(made, "test", *ports, tensors)
    onnx.save(helper.make_model(graph, ir_version=8, opset_imports=[helper.make_opsetid("", opset)]), path, **options)
    return path


def identity(folder, shape=(2, 2), dtype="float32", **options):
    return save(
        folder / "identity.onnx", [("x", dtype, shape)], [("y", dtype, shape)], [("Identity", "x", "y")], **options
    )


def sum_and_product(folder, shape=("n", 2), dtype="float32"):
    inputs, outputs = ([(name, dtype, shape) for name in names] for names in (["a", "b"], ["sum", "product"]))
    return save(folder / "two.onnx", inputs, outputs, [("Add", "a b", "sum"), ("Mul", "a b", "product")])


TABLE = np.random.default_rng(0).standard_normal((7, 300), dtype=np.float32)


def embedding(folder, **options):
    inputs = [("ids", "int64", ["n", "length"]), ("scale", "float32", [])]
    nodes = [("Identity", "ids", "rows"), ("Gather", "table rows", "found"), ("Mul", "found scale", "vectors")]
    outputs = [("vectors", "float32", ["n", "length", 300])]
    return save(folder / "嵌入 model.onnx", inputs, outputs, nodes, {"table": TABLE}, **options)
