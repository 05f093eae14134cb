"""The verdict on one run, and on a new driver against an old one."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from cuconform.cases.known import Defect
from cuconform.console import display, problems
from cuconform.console.problems import Problem, folded, ranked, told, touching
from cuconform.console.screen import STYLES, Line, Part, Screen, below
from cuconform.diagnosis import leads, listing
from cuconform.judging import accepted
from cuconform.profiles.marks import OWN_CASE, SEEN, Programs
from cuconform.record import FAILING, CaseResult, Finding, Record, exits
from cuconform.runner import drivers
from cuconform.support.errors import plural
from cuconform.upgrade import costs, differences, relevance, wording
from cuconform.upgrade.changes import Kind
from cuconform.upgrade.diff import Diff, settings_of
from cuconform.upgrade.terms import SAME_MODULE, Terms

_FEW = 3  # failing cases, which are read in full before any list of causes


def failures(run: Record, cases: Sequence[CaseResult], programs: Programs) -> list[Problem]:
    marker, found = relevance.Marker(programs, run), []
    for case in cases:
        lines = [display.case_line(case), *display.case_details(case, run.rules)]
        lines += below(relevance.remarks(run, case)) * case.failed
        defects = accepted.explaining(run.driver, case)
        found.append(Problem(problems.harm_of(case.failures), lines, marker.mark(case), defects))
    return found


def _standing(title: str, shown: list[Problem], not_run: list[Defect], programs: Programs) -> Part:
    """Failures that do not count. Of the defects that were not run, those that programs meet."""
    unseen = problems.of_defects(not_run, programs, problems.NOT_RUN)
    found = ranked(shown + [each for each in unseen if each.mark and each.mark.rank == SEEN])
    return Part(title + touching(found), told(found), 1.8)


def _listed(rows: list[listing.Row]) -> list[Line]:
    return below((Line(row.text, display.STYLES.get(row.status, "")) for row in rows), -2)


def _untested(run: Record, programs: Programs, *first: Line, said: tuple[str, ...] = ()) -> Part:
    left_out = [Line(text) for text in accepted.left_out([run]) if not text.endswith(said)]
    lines = [*first, *left_out[:1], *below(left_out[1:], 2, 0.1)]
    settings = settings_of(run)
    if flags := [flag for flag in ("--quick", "--thin", "--seconds", "--only") if settings[flag]]:
        lines.append(Line(f"the variants that {' and '.join(flags)} left out"))
    lines += relevance.unchecked(programs, [run])
    return Part("Not tested", lines + _listed(listing.not_judged(run)), 2)


def _failing(run: Record, programs: Programs) -> tuple[list[Part], str]:
    """With the end of the answer. Known defects need no cause."""
    failed = [case for case in run.cases if case.failed]
    cases = [accepted.without_known(run.driver, c) if c.failed else c for c in run.cases]
    known = {case.name for case in cases if case.failed and not case.failures}
    items = leads.items(replace(run, cases=cases))
    rows = _listed(listing.by_cause(items))
    if known and not run.driver.release:
        alike = f"not listed: {plural(len(known), 'case')} in which NVIDIA's driver fails just so"
        rows.append(Line(f"{alike}; --expect shipped-any accepts them"))
    causes = Part("Failures by cause", rows, 9, "bad")
    typical = [item.example.case.name for item in items]
    failed.sort(key=lambda case: [*typical, case.name].index(case.name))
    rank = 0 if len(failed) <= _FEW else 4
    groups = ([case for case in failed if (case.name in known) == last] for last in (False, True))
    found = [x for each in groups for x in ranked(failures(run, each, programs), "bold red", rank)]
    if len(failed) <= _FEW:
        return [Part("", told(found), 9, "bad"), causes._replace(weight=2)], touching(found)
    return [causes, Part("Failures", told(found), 3 if typical else 9, "bad")], touching(found)


def notice(*runs: Record) -> list[Line]:
    return [Line(display.REFERENCE_NOTICE, "yellow")] * all(run.driver.reference for run in runs)


def of_run(run: Record, terms: Terms, *notes: Line) -> Screen:
    why = exits.why_unjudged(run, allow_inconclusive=terms.allow_inconclusive)
    wrong, failed = terms.wrong_driver(run), sum(case.failed for case in run.cases)
    programs = terms.programs
    excused = [case for case in run.cases if case.expected_failure and case.status in FAILING]
    failing, more = _failing(run, programs) if failed else ([], "")
    code, headline = 0, "Only known failures" if excused else "No case failed"
    if failed or wrong:
        code, headline = 1, f"{plural(failed, 'case')} failed" if failed else "Wrong driver"
    elif why:
        code, headline, more = 2, "No verdict", f": {why}".partition("\n")[0]
    first = [*notes, *[Line(f"wrong driver: {wrong}", "red")] * bool(wrong)]
    if run.gave_up:
        first += display.text_lines(f"Gave up, as {run.gave_up}".replace("\n", "\n  "), 0)
    mistakes = told(failures(run, [case for case in run.cases if case.mistake], Programs()))
    stale = [f"XPASS {c.name}: {c.unexpected_pass}" for c in run.cases if c.unexpected_pass]
    passes = folded("Unexpected passes; narrow or drop these known failures", stale, 0.3, "yellow")
    known = [case for case in excused if accepted.explaining(run.driver, case)]
    others = [f"{case.name}: {case.expected_failure}" for case in excused if case not in known]
    count = plural(len({title for case in known for title in case.defects}), "known defect")
    title = f"{f'Accepted: {count}' if known else 'Known defects'} of NVIDIA's {run.driver.release}"
    parts = [
        Part("", first, 9, "open"),
        *failing,
        Part("", mistakes, 4, "open"),
        _standing(title, failures(run, known, programs), accepted.not_run(run), programs),
        Part("", passes + folded("Failures that were expected", others), 3),
        _untested(run, programs),
    ]
    answer = Line(f"{headline}{more}.", STYLES[code])
    return Screen(code, headline, answer, parts, display.totals(run))


def _identity(side: str, run: Record) -> list[Line]:
    facts = ", ".join(filter(None, [*display.versions(run.driver), run.gpu.name, run.driver.path]))
    compilers = [Line(f"  JIT {path}", "dim", 3) for path in drivers.loaded_jit(run.driver)]
    return [Line(f"{side}  {wording.driver_name(run)} ({facts})", "dim", 2), *compilers]


def _answer(old: Record, new: Record, headline: str, worse: list[Problem], foretold: int) -> str:
    headline, *limit = headline.partition(" in what ran")
    text = f"{headline} from {wording.driver_name(old)} to {wording.driver_name(new)}{limit[0]}"
    if worse and len(worse) == foretold:
        text += f", but the new driver has {plural(foretold, 'known defect')} that the old lacks"
    elif worse:
        text += f": {len(worse):,} {'things get' if worse[1:] else 'thing gets'} worse"
        text += ", as was expected" * headline.startswith("No regression")
    own = [case.status for case in old.cases + new.cases if case.name == OWN_CASE]
    same = " Your program ends well on both, and no steady line of its output differs."
    return f"{text}{touching(worse)}." + same * (own == ["pass", "pass"])


def _shared_causes(new: Record, diff: Diff) -> Part:
    """Of the regressions that are no known defect, if they are too many to read."""
    found: dict[str, dict[int, Finding]] = {}
    for change in (each for each in diff.of_kind(Kind.REGRESSION) if not each.defects):
        found.setdefault(change.case, {}).update((id(each), each) for each in change.findings)
    cases = [replace(c, findings=list(found.get(c.name, {}).values())) for c in new.cases]
    items = leads.items(replace(new, cases=cases)) if len(found) > _FEW else []
    shared = [item for item in items if str(item) and len(item.cases) > 1]
    return Part("What the regressions share", _listed(listing.by_cause(shared)), 6, "bad")


def of_diff(old: Record, new: Record, diff: Diff, terms: Terms, *more: Part) -> Screen:
    strict, programs, worse = terms.strict, terms.programs, differences.worse(diff, terms)
    not_run = [x for x in accepted.not_run(new) if old.driver.release and x not in diff.foretold]
    warnings = [text for text in diff.warnings if SAME_MODULE not in text]
    caveats = notice(old, new) + wording.caveat_lines(replace(diff, warnings=warnings))
    limits = [Line(text, "yellow") for text in diff.warnings if SAME_MODULE in text]
    if not (programs.profiles or new.driver.reference):
        limits.append(Line("your own programs: give --profile, or end a compare with -- COMMAND"))
    figures = (f"{each.word}: {costs.line(each)} {costs.ratio(each)}" for each in diff.costs)
    every_cost = folded(f"{costs.tally(diff.costs)}; in all", sorted(figures, reverse=True))
    both = failures(new, [c for c in new.cases if c.name in diff.failing_in_both], programs)
    worsened, *others = differences.parts(diff, worse, strict=strict)
    parts = [
        Part("", caveats, 5, "open"),
        worsened,
        _shared_causes(new, diff),
        *others,
        *more,
        _standing("Wrong in both", both, not_run, programs),
        _untested(new, programs, *limits, said=tuple(each.title for each in diff.foretold)),
        Part("", _identity("old", old) + _identity("new", new) + below(every_cost, 0, 2), 0.5),
    ]
    code, headline = diff.exit_code(strict=strict), wording.headline(diff, strict=strict)
    style = STYLES[code or 2 * bool(diff.foretold)]
    answer = Line(_answer(old, new, headline, worse, len(diff.foretold)), style)
    return Screen(code, headline, answer, parts, Line(wording.summary(diff, strict=strict), style))
