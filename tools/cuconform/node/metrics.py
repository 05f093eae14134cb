"""A node's health in Prometheus's text format, for the node exporter's textfile collector."""

import time
from collections import Counter

from cuconform.node.health import GpuHealth
from cuconform.record import STATUSES
from cuconform.support.errors import one_line

_CODES = "0 healthy, 1 unhealthy, 2 no verdict"
_HELP = {
    "exit_code": f"The verdict on the node: {_CODES}.",
    "timestamp_seconds": "When the check ended.",
    "duration_seconds": "How long the check took.",
    "gpu_exit_code": f"The verdict on one GPU: {_CODES}.",
    "gpu_info": "The GPU and the driver that were tested.",
    "gpu_cases": "Cases by their status. A known failure has the status known.",
}


def _quoted(value: str) -> str:
    text = one_line(value).encode("utf-8", "backslashreplace").decode()
    return '"' + text.replace("\\", "\\\\").replace('"', '\\"') + '"'


def render(code: int, gpus: list[GpuHealth], seconds: float) -> str:
    samples: dict[str, list[str]] = {name: [] for name in _HELP}

    def add(name: str, value: float, **labels: str) -> None:
        pairs = ",".join(f"{label}={_quoted(text)}" for label, text in labels.items())
        samples[name].append(f"{{{pairs}}} {value}" if pairs else f" {value}")

    add("exit_code", code)
    add("timestamp_seconds", round(time.time(), 3))
    add("duration_seconds", round(seconds, 3))
    for gpu in gpus:
        add("gpu_exit_code", gpu.code, gpu=gpu.name)
        if run := gpu.record:
            add(
                "gpu_info",
                1,
                gpu=gpu.name,
                uuid=run.gpu.uuid,
                model=run.gpu.name,
                driver="reference" if run.driver.reference else run.driver.version,
                kernel_module=run.driver.kernel_version,
            )
            counts = Counter("known" if c.expected_failure else c.status for c in run.cases)
            for status in (*STATUSES, "known"):
                add("gpu_cases", counts[status], gpu=gpu.name, status=status)
    lines = []
    for name in filter(samples.get, samples):
        metric = f"cuconform_health_{name}"
        lines += [f"# HELP {metric} {_HELP[name]}", f"# TYPE {metric} gauge"]
        lines += [metric + sample for sample in samples[name]]
    return "\n".join([*lines, ""])
