"""Where both lookups give the same code, a run of the suite takes only one of them."""

import shutil
import subprocess

import pytest

from cuconform import record
from cuconform.support import layout

CASE = "params/vectors.test"
CHOICE = "--area", "params", "--only", "launch=kernel", "--only", "stream=null"
# It exports the reference's functions, and gives one other through cuGetProcAddress.
LAYER = """
#include <dlfcn.h>
#include <string.h>
static int nothing(void) { return 0; }
int cuGetProcAddress_v2(const char* name, void** found, int version, long flags, void* status) {
  __typeof__(&cuGetProcAddress_v2) next = dlsym(RTLD_NEXT, "cuGetProcAddress_v2");
  int result = next(name, found, version, flags, status);
  if (!strcmp(name, "cuLaunchKernel")) *found = nothing;
  if (!strcmp(name, "cuGetProcAddress") && version >= 12000) *found = cuGetProcAddress_v2;
  return result;
}
"""


@pytest.fixture
def release(workspace):
    """Named as NVIDIA's libraries are."""
    return shutil.copy(layout.reference(), workspace.folder / "libcuda.so.999.1")


def lookups(done):
    [case] = (each for each in done.record.cases if each.name == CASE)
    return {axes["lookup"] for axes, _ in case.each_variant()}


def test_one_stands_for_both_and_nothing_is_lost(workspace, says, release):
    one = workspace.run(*CHOICE, "--driver", release)
    both = workspace.run(*CHOICE, "--driver", "reference")
    assert (lookups(one), lookups(both)) == ({"dlsym"}, {"dlsym", "getproc"})
    for name, done in (("one.json", one), ("both.json", both)):
        workspace.write(name, record.dumps(done.record))
    says("diff both.json one.json -v", 0, absent=["lost", "added"])
    says("diff one.json both.json -v", 0, absent=["lost", "added"])


def test_what_is_asked_for_by_name_runs(workspace, release):
    named = workspace.run(layout.CASES / CASE, *CHOICE, "--driver", release)
    asked = workspace.run(*CHOICE, "--only", "lookup=getproc", "--driver", release)
    assert (lookups(named), lookups(asked)) == ({"dlsym", "getproc"}, {"getproc"})
    both = "--only", "lookup=dlsym", "--only", "lookup=getproc"
    assert lookups(workspace.run(*CHOICE, *both, "--driver", release)) == {"dlsym", "getproc"}


def test_one_other_address_brings_both_back(workspace, says, release):
    source, layer = workspace.write("layer.c", LAYER), workspace.folder / "libcuda.so.999.2"
    folder = layout.reference().parent
    link = ["-Wl,--no-as-needed", layout.reference(), f"-Wl,-rpath,{folder}", "-ldl"]
    subprocess.run(["cc", "-shared", "-fPIC", source, "-o", layer, *link], check=True)
    for name, driver in (("old.json", release), ("new.json", layer)):
        done = workspace.run(*CHOICE, "--driver", driver)
        workspace.write(name, record.dumps(done.record))
    assert done.returncode == 1 and lookups(done) == {"dlsym", "getproc"}
    says("diff old.json new.json -v", 1, "lookup=getproc")
