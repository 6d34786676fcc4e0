"""A pretrained MiniLM through AclInference on the emulator, over ONNX Runtime called directly."""

from collections.abc import Iterator

import numpy as np
import onnxruntime
from huggingface_hub import hf_hub_download

from ascendbench.inference import AclInference, convert
from benchmarks.figures import Figure
from benchmarks.pairs import ratio, timer

EMULATED = True
VARIABLES = {"OMP_NUM_THREADS": "1"}  # two sessions' idle threads would otherwise spin against each other


def measure() -> Iterator[Figure]:
    onnx, options = hf_hub_download("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx"), onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    bare, path = onnxruntime.InferenceSession(onnx, options), convert(onnx)
    for binding in ("ctypes", "pyacl"):
        with AclInference(path, binding=binding) as session:
            for length in (32, 128):
                feed = {node.name: np.ones((1, length), np.int64) for node in session.inputs}
                names = {"session": session, "bare": bare, "feed": feed}
                value, note = ratio(timer("session(feed)", 2, names), timer("bare.run(None, feed)", 2, names))
                yield Figure(
                    f"MiniLM, {length} tokens, through {binding}, over ONNX Runtime", value, most=1.1, note=note
                )
