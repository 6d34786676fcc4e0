"""The emulated install's `atc`. It wraps an ONNX graph, with its shapes and gears, in an offline model's header."""
