"""Keeps secrets out of what people pass on: records, reports, logs and commands."""

from __future__ import annotations

import json
import os
import re
import shlex
from collections.abc import Iterable, Mapping

WITHHELD = "(withheld)"
# Those that NVIDIA documents for the driver, MPS, core dumps and its images; ours; the loader's.
_PUBLIC = re.compile(
    r"""CUDA_(
        VISIBLE_DEVICES | LAUNCH_BLOCKING | SCALE_LAUNCH_QUEUES | GRAPHS_USE_NODE_PRIORITY
      | DEVICE_(ORDER | MAX_(COPY_)?CONNECTIONS | WAITS_ON_EXCEPTION)
      | DEVICE_DEFAULT_PERSISTING_L2_CACHE_PERCENTAGE_LIMIT
      | CACHE_(DISABLE | PATH | MAXSIZE) | (FORCE | DISABLE)_(PTX_)?JIT | FORCE_PRELOAD_LIBRARIES
      | MODULE_(DATA_)?LOADING | BINARY_LOADER_THREAD_COUNT | MANAGED_FORCE_DEVICE_ALLOC
      | AUTO_BOOST | DISABLE_PERF_BOOST | LOG_FILE | INJECTION(32 | 64)_PATH
      | MPS_((PIPE | LOG)_DIRECTORY | ACTIVE_THREAD_PERCENTAGE | CLIENT_PRIORITY | SM_PARTITION)
      | MPS_(PINNED_DEVICE_MEM_LIMIT | ENABLE_PER_CTX_DEVICE_MULTIPROCESSOR_PARTITIONING)
      | ENABLE_((CPU_)?COREDUMP_ON_EXCEPTION | (LIGHTWEIGHT | USER_TRIGGERED)_COREDUMP)
      | COREDUMP_(FILE | PIPE | SHOW_PROGRESS | GENERATION_FLAGS)
      | HOME | PATH | VERSION
    ) | CUCONFORM_(
        BUILD | FILECHECK | LOCK_DIR | NODE | PROGRAM | SHELL | PERSONALITY | SEED
      | FAULT(_DRIVER | _COUNTS | _LIST)?
      | REFERENCE_(PROFILE | DEVICES | HOST | STRICT | MIRROR_MS)
    ) | LD_(PRELOAD | LIBRARY_PATH)""",
    re.VERBOSE,
)
_TELLING = r"token|secret|passw|passphrase|pass\b|pwd\b|_pat\b|key|credential|auth|cookie|bearer"
_SUSPECT = re.compile(rf"^(CUDA|CUCONFORM)_|{_TELLING}", re.IGNORECASE)
# The word after `--token`, `password=` or `Authorization: Bearer`.
_ANNOUNCED = re.compile(
    rf"""(?=(?:{_TELLING})[\w-]{{0,40}}[=:\s]+(?:"([^"]+)|'([^']+)|([^\s'"|;&]+)))""", re.IGNORECASE
)
# After `-p`, after `-u NAME:`, and any long jumble of letters and digits but a C++ name.
_UNNAMED = re.compile(
    r"""(?<!\S)(?:-p\s+|(?:-u|--user)[=\s]+['"]?[^\s:]+:)['"]?([^\s'"|;&]+)"""
    r"|\b(?!_Z)((?=\w*\d[a-z]+\d)\w{20,})",
    re.IGNORECASE,
)
_URL_LOGIN = re.compile(r"(?<=://)(?:[^\s/]+|[^\s/:]*:(?!\d+/)[^\s@]{1,200})(?=@)")
_URL_QUERY = re.compile(r"(://[^\s?:]*(?::\d[^\s?:]*)?\?)[^\s'\"]+")
_SHORTEST = 6  # a value such as 1 or true is all over any output


def _without_logins(text: str) -> str:
    return _URL_QUERY.sub(rf"\1{WITHHELD}", _URL_LOGIN.sub(WITHHELD, text))


def withheld(environment: Mapping[str, str]) -> dict[str, str]:
    """Every name, with the value only of those that are known to hold no secret."""
    return {
        name: _without_logins(value) if _PUBLIC.fullmatch(name) else WITHHELD
        for name, value in environment.items()
    }


def assignments(environment: Mapping[str, str]) -> list[str]:
    """For the start of a shell command. A value that is withheld comes from the reader's shell."""
    return [
        f'{name}="${name}"' if WITHHELD in value else f"{name}={shlex.quote(value)}"
        for name, value in withheld(environment).items()
        if re.fullmatch(r"\w+", name, re.ASCII)
    ]


class Censor:
    """Takes the secrets that a driver or a program was given out of what it has printed."""

    def __init__(self, environment: Mapping[str, str], commands: Iterable[str] = ()) -> None:
        text = "\n".join(commands)
        settings = re.findall(r"""\b(\w+)=(?:"([^"]+)|'([^']+)|([^\s'"|;&]+))""", text)
        given = [*environment.items(), *((name, "".join(value)) for name, *value in settings)]
        secrets = {v for name, v in given if _SUSPECT.search(name) and not _PUBLIC.fullmatch(name)}
        secrets.update(map("".join, _ANNOUNCED.findall(text) + _UNNAMED.findall(text)))
        for login in _URL_LOGIN.findall(" ".join([text, *environment.values()])):
            secrets.add(login.rpartition(":")[2])
        hidden = [each for each in secrets if len(each) >= _SHORTEST and not is_path(each)]
        escaped = {how(each)[1:-1] for each in hidden for how in (repr, json.dumps)}
        self._secrets = sorted({*hidden, *escaped}, key=len, reverse=True)

    def __call__(self, text: str) -> str:
        for secret in self._secrets:
            text = text.replace(secret, WITHHELD)
        return _without_logins(text)


def is_path(word: str) -> bool:
    return word.startswith("/") and os.path.exists(word)  # noqa: PTH110 (Path's raises on odd words)
