"""The words that REQUIRES, UNSUPPORTED and XFAIL may use."""

from __future__ import annotations

import re
import shutil

from cuconform.record import Driver, Gpu
from cuconform.support import layout
from cuconform.support.errors import suggest

# RUN lines that use only these run beside other cases, so none may need the GPU.
TOOLS = ("nvcc", "ptxas", "cuobjdump", "fatbinary", "llc", "clang", "nm")
# Required by a case that makes the GPU fault on purpose.
GPU_FAULTS = "gpu-faults"
_MOST_OPERATORS = 50  # lit's parser recurses on each
_PLAIN = ("true", "gpu", "reference", "lazy-loading", "mig", "mps", GPU_FAULTS, *TOOLS)
_SM = re.compile(r"sm-(\d{2,3})")
_CUDA = re.compile(r"cuda-(\d{2})\.(\d{1,2})")
WORD = re.compile(r"[^\s()&|!,]+")


def complaint(word: str) -> str:
    """Why `word` is no feature; empty if it is one."""
    if word in _PLAIN or _SM.fullmatch(word) or _CUDA.fullmatch(word):
        return ""
    digits = re.findall(r"\d+", word)
    near = [f"sm-{digits[0]}", f"cuda-{digits[0]}.{[*digits, 0][1]}"] if digits else []
    listing = f"; the features are {', '.join(_PLAIN[1:])}, sm-NN and cuda-NN.N"
    known = [*_PLAIN, *(guess for guess in near if guess != word)]
    return f"unknown feature '{word}'{suggest(word, known) or listing}"


def _has(word: str, driver: Driver, gpu: Gpu, gpu_faults: bool) -> bool:
    if sm := _SM.fullmatch(word):
        return gpu.sm >= int(sm[1])
    if cuda := _CUDA.fullmatch(word):
        return driver.api_version >= int(cuda[1]) * 1000 + int(cuda[2]) * 10
    if word in TOOLS:
        return shutil.which(word, path=layout.tool_path()) is not None
    return {
        "true": True,
        "gpu": not driver.reference,
        "reference": driver.reference,
        "lazy-loading": driver.lazy_loading,
        "mig": gpu.mig,
        "mps": gpu.mps,
        GPU_FAULTS: gpu_faults,
    }[word]


def holds(expression: str, driver: Driver, gpu: Gpu, gpu_faults: bool = False) -> bool:
    """Raises ValueError if the expression is malformed."""
    if expression == "*":
        return True
    if expression.count("(") + expression.count("!") > _MOST_OPERATORS:
        raise ValueError(f"an expression may have at most {_MOST_OPERATORS} of '(' and '!'")
    if WORD.fullmatch(expression):
        return _has(expression, driver, gpu, gpu_faults)
    from cuconform.support.litshim import evaluate  # most runs never need lit

    return evaluate(
        expression, {w for w in WORD.findall(expression) if _has(w, driver, gpu, gpu_faults)}
    )
