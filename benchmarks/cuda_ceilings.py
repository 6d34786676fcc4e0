"""The headline figures on a CUDA card, over those of plain PyTorch in the same command.

Usage: python -m benchmarks.cuda_ceilings BASELINE.py, where the script prints a JSON object with the keys below.
"""

import json
import sys

from benchmarks.commands import output_of, timed_run
from benchmarks.figures import Figure

HEADLINES = {
    "h2d_GBps": "host to device",
    "d2h_GBps": "device to host",
    "d2d_GBps": "within a device",
    "matmul_bf16_TFLOPS": "bfloat16 matrix product",
    "matmul_fp16_TFLOPS": "float16 matrix product",
    "matmul_fp32_TFLOPS": "float32 matrix product",
}


def main(baseline: str) -> int:
    ceilings = json.loads(output_of(sys.executable, baseline))
    selection = "host_to_device or device_to_host or within_device or square"
    report, _ = timed_run("transfer", "compute", "--target=cuda", "--level=standard", "--", "-k", selection)
    metrics = [each for check in report.checks if check.devices == [report.devices[0].id] for each in check.metrics]
    figures = []
    for key, title in HEADLINES.items():
        ours = max((metric for metric in metrics if metric.headline == title), key=lambda metric: metric.size or 0)
        note = f"{ours.value:.4g} beside {ceilings[key]:.4g} {ours.unit} on {ceilings['device']}."
        figures.append(Figure(title, ours.value / ceilings[key], 0.97, 1.05, note))
    print(*figures, sep="\n")
    return 0 if all(figure.met for figure in figures) else 1


if __name__ == "__main__":
    sys.exit(main(sys.argv[1]) if len(sys.argv) == 2 else __doc__)
