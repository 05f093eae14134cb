"""Writes the generated programs that are part of the default run.

They do not follow each change to the generator: a new one may meet a bug of a released driver, so
run it on a GPU before it is committed.
"""

from cuconform.fuzz.history import generator, policy
from cuconform.fuzz.program import SECOND_DEVICE, TRAITS
from cuconform.support import files, layout
from cuconform.support.dice import Dice

# They leave out what is known to fail, since `--expect` could not tell that from anything new.
_AVOID = frozenset([*TRAITS, SECOND_DEVICE, "lend", "new_context"])
_NOTE = "# COM: do not edit; python3 -m cuconform.fuzz.history.shipped writes this file"
# Small ones that have most features between them, and cost little enough to run in every variant.
_GRAPHS = (601, 176, 889, 383, 73, 94)


def generated() -> dict[str, str]:
    histories = [generator.generate(policy.HISTORY, Dice(f"0 history {n}")) for n in range(4)]
    graphs = [generator.generate(policy.GRAPHS, Dice(f"0 graphs {n}")) for n in _GRAPHS]
    named = {f"generated-{n}": each for n, each in enumerate(histories)}
    named |= {f"graphs-{n}": each.but(args="") for n, each in enumerate(graphs)}
    return {name: each.without(_AVOID).text() for name, each in named.items()}


if __name__ == "__main__":
    for name, text in generated().items():
        noted = text.replace("\n\n", f"\n{_NOTE}\n\n", 1)
        files.write_text(layout.CASES / f"history/{name}.test", noted)
