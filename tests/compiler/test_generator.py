"""Random kernels, the smaller ones made from them, and the shipped batches."""

import hashlib
import itertools
import re
import subprocess
import sys
from dataclasses import replace

from cuconform.compiler import cures, fixed, generator, known, pairs
from cuconform.compiler import kernel as k
from cuconform.compiler.approximate import approximations
from cuconform.compiler.liveness import inputs_of, pruned
from cuconform.compiler.operands import TYPES
from cuconform.compiler.oracle import defined_results
from cuconform.compiler.simpler import cost, simpler
from cuconform.compiler.table import all_forms, common_forms
from cuconform.fuzz.kernel_case import cures_in
from cuconform.fuzz.kernels import all_cures, write_kernels
from cuconform.support import layout
from cuconform.support.dice import Dice


def kernels(count):
    drafts = (generator.draft(Dice(f"test {number}")) for number in range(count))
    return [found for found in map(generator.settled, drafts) if found]


def test_nearly_every_draft_is_settled_and_all_constructs_occur():
    found = kernels(100)
    assert len(found) > 85
    assert all(defined_results(kernel) == results for kernel, results in found)
    held = set().union(*(k.ingredients(kernel) for kernel, _ in found))
    assert {"branch", "loop", "call", "ld.shared", "st.local"} <= held
    assert any(isinstance(each, k.Op) and each.guard for kernel, _ in found for each in kernel)


def test_a_kernel_depends_only_on_its_seed_and_number():
    code = "from cuconform.fuzz.kernels import *; print(write_kernels(range(5, 25), 3, (), 90))"
    environment = {"PYTHONPATH": str(layout.PACKAGE.parent), "PYTHONHASHSEED": "7"}
    other = subprocess.check_output([sys.executable, "-c", code], env=environment, text=True)
    assert other.strip() == str(write_kernels(range(5, 25), 3, (), 90))


def test_known_causes_and_newer_instructions_are_left_out():
    every = write_kernels(range(60), 0, (), 90)
    kept = write_kernels(range(60), 0, [cures.leaving_out({"call"})], 75)
    assert any("call (" in each.text for each in every) and {e.target for e in every} != {75}
    assert kept == [each for each in every if "call (" not in each.text and each.target == 75]


def test_the_shipped_cures_change_many_kernels_and_no_result():
    shipped, changed = all_cures(cures_in([layout.CASES / "compiler/found"])), 0
    for kernel, results in kernels(100):
        if treated := cures.cured(kernel, shipped):
            changed += treated != kernel
            assert defined_results(treated) == results
    assert changed > 30


def test_each_shipped_cure_names_instructions_of_the_table():
    every = tuple(k.Op(form, (), ()) for form in all_forms().values())
    flow = k.Loop(2, ()), k.Branch("%p0", ())
    for case in (layout.CASES / "compiler/found").glob("*.test"):
        assert "It is right with" in case.read_text()
        for cure in cures_in([case])[case.name]:
            without = cure._replace(how=cures.WITHOUT)
            assert cures.cured((*every, *flow), [without]) is None, cure


def test_each_round_of_a_loop_hides_its_values_with_other_zeros():
    product = k.Op(all_forms()["mad.hi.u32"], ("%r1",), ("%r0", "%r0", "%r1"))
    kernel = (k.Fetch("%r0", (2**31,)), k.Fetch("%r1", (1,)), k.Loop(3, (product,)), k.Emit("%r1"))
    treated = cures.cured(kernel, [cures.parsed("hidden operands of mad.hi")])
    zeros = {each.target for each in treated[:3]}
    assert zeros <= {name for each in treated[-2].body for name in each.outs}
    assert defined_results(treated) == [[1 + 3 * 2**30]]


def test_a_store_and_a_load_can_be_cured():
    store = k.Access(True, "local", TYPES["s16"], "%r0", 0)
    kernel = (k.Fetch("%r0", (0x18000,)), store, replace(store, stores=False), k.Emit("%r0"))
    treated = {str(c): cures.cured(kernel, [c]) for c in cures.all_that_work(kernel, bool)}
    assert treated["hidden operands of st"][2].form.name == "xor.b32"
    assert treated["hidden results of ld"][4].form.name == "xor.b32"
    assert all(defined_results(each) == [[0xFFFF8000]] for each in treated.values())


def test_two_kernels_have_one_defect_if_half_their_cures_are_the_same():
    def repeated(*spelt):
        return cures.repeated([cures.parsed(each) for each in spelt], defects)

    defects = {
        "pair": [cures.parsed("hidden results of shl/shr.int beside popc.int")],
        "guard": [cures.parsed("branches for guards of testp")],
    }
    shift = "hidden results of shl/shr.int beside brev.int"
    assert repeated(shift, "hidden operands of brev.int") == "pair"
    assert repeated(shift, "hidden operands of brev.int", "hidden results of brev.int") == ""
    assert repeated("hidden operands of shl/shr.int") == ""
    assert repeated("branches for guards of set") == "guard"


def test_pruning_changes_no_result():
    for kernel, results in kernels(60):
        work = [each for each in kernel if not isinstance(each, k.Emit)]
        lean = pruned((*work, kernel[-1]))
        assert defined_results((k.Fetch("%r9", (0,) * k.threads_of(kernel)), *lean)) == results[-1:]


def test_pruning_gives_a_function_no_new_parameter():
    test = k.Op(all_forms()["setp.eq.u32"], ("%p0",), ("%r0", 9))
    step = k.Op(all_forms()["add.u32"], ("%r0",), ("%r0", 1))
    call = k.Call("%r0", ("%r0", "%r1"), (k.Loop(2, (step, test), leave="%p0"),))
    assert pruned((call, k.Emit("%r0")))[0].arguments == ("%r0",)


def test_shrinking_ends_at_next_to_nothing():
    for kernel, _ in kernels(5):
        while smaller := next(filter(defined_results, simpler(kernel, 3)), None):
            assert cost(smaller) < cost(kernel)
            kernel = smaller
        assert len(kernel) == 2


def test_shrinking_leaves_no_operand_unset_even_where_no_thread_reads_it():
    never = k.Op(all_forms()["setp.eq.u32"], ("%p0",), ("%r0", 9))
    source = k.Op(all_forms()["add.u32"], ("%r1",), ("%r0", 1))
    guarded = k.Op(all_forms()["not.b32"], ("%r0",), ("%r1",), "%p0")
    kernel = (k.Fetch("%r0", (1,)), never, source, guarded, k.Emit("%r0"))
    assert {name for each in simpler(kernel, 0) for name in inputs_of(each)} == set()


def labels_in(*names):
    texts = ((layout.batches() / f"{name}.ptx").read_text() for name in names)
    return {label for text in texts for label in re.findall(r"^//: out (\S+)", text, re.M)}


def test_every_batch_has_a_case_and_every_form_is_in_one():
    cases = {path.stem: path.read_text() for path in (layout.CASES / "compiler").glob("*.test")}
    cases = {name: text for name, text in cases.items() if "rounding" not in name}
    assert set(cases) == set(fixed.batches())
    assert all(f"compute batches/{name}.ptx" in text for name, text in cases.items())
    forms = {*all_forms(), *(form.name for form in approximations())}
    assert {name for name in forms if not known.is_known(name)} <= labels_in(*cases)


def test_the_batches_are_those_that_a_gpu_has_run():
    """Released drivers miscompile about one random kernel in 150, so other kernels would turn
    healthy nodes red. Run the area on a GPU, and mend known.py, before you change this digest."""
    digest = hashlib.sha256()
    for path in sorted(layout.batches().glob("*.ptx")):
        lines = path.read_text().splitlines(keepends=True)
        digest.update("".join(sorted(s for s in lines if not s.startswith("//: out"))).encode())
    assert digest.hexdigest()[:16] == "2a09c47bec29b44e"


def test_whatever_is_left_out_has_a_case_that_is_known_to_fail():
    found = {path.stem for path in (layout.CASES / "compiler/found").glob("*.test")}
    assert set(known.LEFT_OUT) <= found
    listed = (layout.CASES / "known-failures.toml").read_text()
    assert set(re.findall(r'"compiler/found/(.*)\.test"', listed)) == found


def test_every_common_instruction_feeds_every_other():
    labels = " ".join(labels_in("pairs"))
    found = set(re.findall(r"([\w.]+)\((?:[-\w]+,)*([\w.]+)\(", labels))
    wanted = itertools.product(common_forms(), repeat=2)
    assert found == {(to.name, of.name) for of, to in wanted if pairs.places(of, to)}
    assert len(found) > 1500
