"""Ranks the variants without half of the picked faults, and tries --quick on that half.

PYTHONPATH=tools python3 tools/bench/held_out.py [flags of mutate]
"""

import sys
import zlib

from cuconform import cli
from cuconform.cases import choice
from cuconform.cases.loader import Loader, require_cases
from cuconform.mutation import choosing, library
from cuconform.support.scratch import scratch_folder

with scratch_folder() as scratch:
    faults = library.FaultLibrary(scratch).faults
    held = [f for f in faults if f.group == library.PICKED and zlib.crc32(f.name.encode()) % 2]
    cases = Loader(scratch).load_all(require_cases([]))
told = [fault for fault in faults if fault not in held]
choice.shipped().cases = choosing.carried_over(choice.shipped(), cases, told).cases
choosing.rank(choice.shipped(), cases, told)
flags = ["--quick", "--driver=reference", "--until=first", *(f"--fault={f.name}" for f in held)]
sys.exit(cli.main(["mutate", *flags, *sys.argv[1:]]))
