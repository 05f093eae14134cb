"""Writes the case that runs one litmus test."""

from __future__ import annotations

from cuconform.litmus import ptx
from cuconform.litmus.model import ALLOWED, ALWAYS, FORBIDDEN, Litmus, Thread
from cuconform.litmus.twin import weaken

MARK = "# COM: written by `cuconform litmus`"
HISTOGRAM, TWIN, OUTCOME = "histogram", "twin", "outcome"  # the names of its observations
_ONE_VARIANT = 'only lookup in dlsym because "one race gives the whole histogram"'
_PURPOSES = {
    FORBIDDEN: "No instance of this litmus test satisfies its formula.",
    ALWAYS: "Every instance of this litmus test satisfies its formula.",
    ALLOWED: "Whether any instance of this litmus test satisfies its formula is only observed.",
}


def _host_program(host: Thread) -> str:
    steps, loaded = [], set()
    for step in host.code:
        order = step.order if step.order in ("acquire", "release") else "relaxed"
        if step.name == "ld":
            steps.append(f"ld.{order} {host.name}:{step.target} {step.location}")
            loaded.add(step.target)
        elif step.name == "st":
            value = step.sources[0]
            if isinstance(value, str):
                value = f"{host.name}:{value}" if value in loaded else host.registers[value]
            steps.append(f"st.{order} {step.location} {value}")
        else:
            steps.append(f"fence.{step.order or 'sc'}")
    return "; ".join(steps)


def clauses(test: Litmus) -> dict[str, str]:
    """The quoted parts of the test's `race` statement. It seeks what would break a `forall`."""
    parts = {
        "parties": " ".join(str(len(block)) for block in test.blocks),
        "memory": " ".join(f"{name}={value}" for name, value in test.memory.items()),
        "report": " ".join(test.columns),
        "seek": f"!({test.formula})" if test.verdict == ALWAYS else test.formula,
    }
    if test.host and test.host.code:
        parts["host"] = _host_program(test.host)
    return parts


def write_case(test: Litmus, *, seed: int = 0, instances: int | None = None) -> str:
    def race(name: str, number: int, of: Litmus) -> str:
        words = [f'{clause} "{text}"' for clause, text in clauses(of).items()]
        words += [f"instances {instances}"] if instances else []
        return " ".join([f"race {name} number {number}", *words, f"seed {seed}"])

    races = {OUTCOME: test}
    statements = [f"{race(OUTCOME, 0, test)} histogram {HISTOGRAM}"]
    if test.verdict == ALLOWED:
        statements[0] = f"observe racy {OUTCOME} {statements[0]}"
        checks = [f"observed {OUTCOME}"]
    else:
        checks = [f"{OUTCOME} not seen"]
        if twin := weaken(test):
            races[TWIN] = twin
            statements.append(f"observe racy {TWIN} {race(TWIN, 1, twin)}")
            checks.append(f"observed {TWIN}")
    return "\n".join(
        [
            f"# {_PURPOSES[test.verdict]}\n# RUN: %run %s | %check %s\n{MARK}\n",
            f"{_ONE_VARIANT}\nptx\n{ptx.module(races)}end",
            *statements,
            "",
            *(f"# CHECK: {check}" for check in checks),
            "",
        ]
    )
