"""The runner keeps little in a loop, and what it cannot do itself is no verdict on the driver."""

import os
import subprocess

from cuconform.support import layout

TURN = """
loop {turns} as i
  cuCtxGetDevice(&now)
  let next = i + 1
  cuMemcpyDtoH(&copy u32, word, 4)
  cuCtxSetLimit(STACK_SIZE, 1024)
  cuCtxPushCurrent(context)
  cuCtxPopCurrent(&popped)
  view same u32 at word
  loop 1 as j: let last = j
end
"""


def peak_kib(workspace, turns):
    case = workspace.case("device word u32\n" + TURN.format(turns=turns))
    command = [layout.runner(), case, "--driver", layout.reference(), "--only", "lookup=dlsym"]
    command += ["--only", "stream=null"]
    with subprocess.Popen(command, stdout=subprocess.DEVNULL) as runner:
        _, status, usage = os.wait4(runner.pid, 0)
    assert status == 0
    return usage.ru_maxrss


def test_a_loop_keeps_nothing_from_its_turns(workspace):
    assert peak_kib(workspace, 25_000) - peak_kib(workspace, 2_000) < 1024


STINGY = """
#include <stddef.h>
void* __libc_malloc(size_t);
void* malloc(size_t size) { return size < 3 << 20 ? __libc_malloc(size) : NULL; }
int cuCtxDetach(void* context) { return 0; } /* a preloaded library must serve something */
"""
LINES = "pageable wide u8[4096]\nloop 250: print wide\n"


# The lines fit one by one, and the message that holds them all does not.
def test_running_out_of_memory_between_variants_is_no_crash_of_the_driver(workspace):
    library = workspace.folder / "stingy.so"
    source = workspace.write("stingy.c", STINGY)
    subprocess.run(["gcc", "-shared", "-fPIC", "-o", library, source], check=True)
    case = workspace.case(LINES + "# CHECK-COUNT-250: wide = {{.*}}\n")
    done = workspace.run(case, "--driver", "reference", "--preload", library)
    assert (done.returncode, "failed by itself" in done.stdout) == (2, True), done.stdout[-2000:]
