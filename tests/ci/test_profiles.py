"""The shipped suite on each kind of device and CUDA version that the reference can stand for."""

import re

import pytest

from project import only_with_full

VARIABLE = "CUCONFORM_REFERENCE_PROFILE"
# Traits share a run to save time. Each goes with a version that has the calls which it affects.
PROFILES = (
    "sm_70,cuda-12.0,no-stream-priorities",
    "sm_75,cuda-12.1,no-wide-values",
    "sm_80,cuda-12.2,no-value-wait-nor,no-first-value-calls",
    "sm_86,cuda-12.3,no-cooperative-launch",
    "sm_89,cuda-12.4,no-memory-pools",
    "sm_80,cuda-12.5,no-managed-memory",
    "sm_90,cuda-12.6,mig,mps,one-memory-domain",
    "sm_100,cuda-12.8,no-concurrent-managed-access",
    "sm_120,cuda-12.9,no-host-register",
    "sm_90,cuda-13.0,no-mapped-memory",
    "sm_90,cuda-13.1,host-page-tables,no-access-window,flush-remote-writes",
    "sm_120,cuda-13.2,exclusive-process",
)
# The oldest, the one without gates that spin, and the newest.
ALWAYS = (PROFILES[0], PROFILES[9], PROFILES[11])


def not_run(workspace, profile, *sample):
    """The cases that are unsupported, after a run in which none has failed."""
    # A host name of its own gives it devices that no other test holds exclusively.
    env = {VARIABLE: profile, "CUCONFORM_REFERENCE_HOST": str(workspace.folder)}
    env["CUCONFORM_REFERENCE_STRICT"] = "1"
    done = workspace.run("--driver", "reference", *sample, env=env, timeout=None)
    assert done.returncode == 0, done.stdout
    sm, major, minor = map(int, re.findall(r"\d+", profile))
    assert (done.record.gpu.sm, done.record.driver.api_version) == (sm, 1000 * major + 10 * minor)
    return {case.name for case in done.record.cases if case.status == "unsupported"}


@pytest.mark.parametrize("profile", only_with_full(PROFILES, but=ALWAYS))
def test_no_case_fails_or_is_newly_unsupported(profile, workspace, pinned):
    pinned(f"unsupported-{profile}", not_run(workspace, profile, "--thin"))


@pytest.mark.full
@pytest.mark.parametrize("profile", PROFILES)
def test_no_variant_fails(profile, workspace):
    not_run(workspace, profile)


def test_the_profiles_hold_every_trait(workspace):
    done = workspace.cuconform(
        "run", "--driver", "reference", "params/none.test", env={VARIABLE: "sm_9"}
    )
    assert done.returncode == 2, done.stdout
    listed = done.stdout.partition("between them, from:")[2]
    assert set(listed.split()) == {trait for each in PROFILES for trait in each.split(",")}
