"""A runner that speaks the protocol and misbehaves on cue, for what no real driver does reliably.

A case's statements are Python. They see `axes`, `patience`, `event`, `say`, `call`, `device` and
`peer`, and run once for each variant.
A line such as `vary = {"size": ["1", "2"]}` adds programs.
"""

import argparse
import contextlib
import itertools
import json
import os
import re
import socket
import time
from pathlib import Path

parser = argparse.ArgumentParser()
parser.add_argument("--serve", type=int)
parser.add_argument("--status")
parser.add_argument("--device", type=int, default=0)
parser.add_argument("--header", action="version", version="13.0")
options, _ = parser.parse_known_args()
channel = socket.socket(fileno=options.serve).makefile("rw")
status = os.open(options.status, os.O_WRONLY)

STREAMS = ["null", "legacy", "legacy-ptsz", "null-ptsz", "thread", "thread-ptsz"]
MATRIX = [
    {
        "axes": {"args": args, "stream": stream, "lookup": lookup},
        "prefixes": [args.upper(), "LEGACY" if STREAMS.index(stream) < 3 else "PER-THREAD"],
    }
    for args in ("params", "extra")
    for stream in STREAMS
    for lookup in ("dlsym", "getproc")
]


class Avoided(Exception):
    pass


def send(**event):
    print(json.dumps(event), file=channel, flush=True)


def log(text):
    with Path(os.environ["MOCK_LOG"]).open("a") as file:
        print(text, file=file)


def describe(text):
    found = re.search(r"^vary = (.*)", text, re.MULTILINE)
    vary = json.loads(found[1]) if found else {}
    choices = [dict(zip(vary, values)) for values in itertools.product(*vary.values())]
    isolated = "isolated = True" in text
    rows = range(2 if isolated else len(MATRIX))
    return {
        "matrix": MATRIX,
        "programs": [{"axes": choice, "defines": choice} for choice in choices],
        "variants": [[program, row] for program in range(len(choices)) for row in rows],
        "isolated": isolated,
        "reusable": False,
        "timed": True,
        "narrowed": [],
        "alike": {},
        "files": [],
        "devices": 2 if "devices = 2" in text else 1,
    }


def run_variant(code, axes, request):
    event = {"lines": []}

    @contextlib.contextmanager
    def call(symbol):
        label = f"{symbol} lookup={axes['lookup']} args={axes['args']}"
        if label.startswith(tuple(request["avoid"])):
            raise Avoided(label)
        os.pwrite(status, label.encode() + b"\0", 0)
        yield
        os.pwrite(status, b"\0", 0)
        event.setdefault("first_calls", []).append(symbol)
        if request["trace"]:
            event.setdefault("trace", []).append(label)

    def say(line):
        if line.endswith(" waited"):
            event.setdefault("patient", []).append(len(event["lines"]))
        if line.endswith(" undecided"):
            entry = {"line": len(event["lines"]), "answers": ["waited", "overtook"]}
            event.setdefault("undecided", []).append(entry)
            event["inconclusive"] = "the control never overtook"
        event["lines"].append(line)

    names = {"axes": axes, "event": event, "say": say, "call": call, "log": log}
    names.update(device=options.device, peer=request.get("peer"))
    try:
        exec(code, {**names, "patience": request["patience"], "os": os, "time": time})
    except Avoided as label:
        event["avoided"] = str(label)
    return event


for request in map(json.loads, channel):
    if request["op"] == "identify":
        if fate := os.environ.get("MOCK_INIT"):
            os.pwrite(status, b"cuInit lookup=dlsym\0", 0)
            exec(fate)
        names = os.environ.get("MOCK_GPUS", "mock0 mock1").split()
        gpus = [{"name": "Mock GPU", "uuid": f"GPU-{name}"} for name in names]
        gpu = {**gpus[options.device], "sm": 90, "ordinal": options.device}
        gpu["mps"] = "MOCK_MPS" in os.environ
        path = os.environ.get("MOCK_DRIVER", "/mock")
        send(event="driver", path=path, api_version=12040, reference=False, devices=gpus, gpu=gpu)
        continue
    if request["op"] == "initialize":
        log(os.getpid())
        continue
    text = Path(request["case"]).read_text(encoding="utf-8-sig")
    case = describe(text)
    if request["op"] == "describe":
        send(event="description", **case)
        continue
    code = compile(text, "case", "exec")
    for index in request["variants"]:
        program, row = case["variants"][index]
        axes = {**MATRIX[row]["axes"], **case["programs"][program]["axes"]}
        event = run_variant(code, axes, request)
        send(event="variant", index=index, **event)
        if event.get("restart"):
            send(event="done")
            os._exit(0)
    send(event="done")
