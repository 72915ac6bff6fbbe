"""Matches one step's results before a patch with its results after the patch."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable
from dataclasses import dataclass, replace

from patchgate.results import Outcome
from patchgate_images.guest import ids
from patchgate_runner.runs import PASSING, RED, SEVERITY, Report, TestRun

_LINE_NUMBER = re.compile(
    r"(?i)(\b(?:line(?:no)?|col(?:umn)?)[ :=_-]?|\.[a-z]{1,5}(?::|-|#L|\[|\(|:L))\d{1,9}"
)
_JUNIT_SUBTEST_START = re.compile(r" [(\[]")


@dataclass(frozen=True, slots=True)
class Pair:
    """A side on which the test's file couldn't be collected has the file's result."""

    id: str
    """The result id after the patch, or before it if the result is gone."""
    before_id: str
    before: TestRun | None
    after: TestRun | None
    is_substitute: bool = False
    """`after` took the position of `before`, but may be a different test."""


def pair_tests(before: Report | None, after: Report | None) -> list[Pair]:
    old = before.tests if before else {}
    new = after.tests if after else {}
    if old.keys() == new.keys():
        return [Pair(test_id, test_id, old[test_id], test) for test_id, test in new.items()]
    matcher = _Matcher(old, new, {*(after.unreached if after else ()), *(before.unreached if before else ())})
    source = before.source if before and after else None
    if source in ("pytest", "junit"):
        matcher.match_line_numbers()
    if source == "pytest":
        matcher.match_moved_tests()
        matcher.match_parameters()
    elif source == "junit":
        matcher.match_junit_subtests()
        matcher.match_parameters()

    pairs = []
    for test_id, test in new.items():
        old_id = matcher.old_ids.get(test_id, test_id)
        old_test = old[old_id] if test_id in matcher.old_ids else _find_collector(test_id, old)
        pairs.append(Pair(test_id, old_id, old_test, test, test_id in matcher.substitute_ids))
    # A file that couldn't be collected before, and can now, is represented by its tests.
    collected_ids = {
        ancestor_id
        for test_id in matcher.list_unmatched_new_ids()
        for ancestor_id in ids.list_ancestor_ids(test_id)
        if ancestor_id in old and old[ancestor_id].collector
    }
    matched_ids = collected_ids.union(matcher.old_ids.values())
    for test_id, test in old.items():
        if test_id not in matched_ids:
            new_test = _find_collector(test_id, new)
            if test_id in matcher.unreported_ids or _is_unreported_pass(test_id, test, new):
                new_test = replace(test, outcome=Outcome.PASSED, message="")
            pairs.append(Pair(test_id, test_id, test, new_test))
    return pairs


class _Matcher:
    """Starts from equal ids. Each `match_*` method pairs some of the results that are left."""

    def __init__(self, old: dict[str, TestRun], new: dict[str, TestRun], unreached_ids: set[str]) -> None:
        self._old, self._new, self._unreached_ids = old, new, unreached_ids
        self.old_ids = {test_id: test_id for test_id in new if test_id in old}
        """The matched old id of each new id."""
        self.substitute_ids: set[str] = set()
        self.unreported_ids: set[str] = set()
        """Old ids of failing subtests that are absent because they now pass."""

    def list_unmatched_new_ids(self) -> list[str]:
        return [each for each in self._new if each not in self.old_ids and each not in self._unreached_ids]

    def _list_unmatched_old_ids(self) -> list[str]:
        matched_ids = self._unreached_ids.union(self.old_ids.values(), self.unreported_ids)
        return [test_id for test_id in self._old if test_id not in matched_ids]

    def match_line_numbers(self) -> None:
        """After an inserted line, one test may have the id that another had, so equal ids are matched anew."""
        unmatched_ids = [*self._list_unmatched_old_ids(), *self.list_unmatched_new_ids()]
        templates = set(map(_remove_line_numbers, unmatched_ids)) - {None}
        if not templates:
            return
        old_groups, new_groups = (_group_ids(tests, _remove_line_numbers) for tests in (self._old, self._new))
        for template in templates & old_groups.keys() & new_groups.keys():
            old_ids, new_ids = (sorted(each[template], key=_get_numbers) for each in (old_groups, new_groups))
            for test_id in new_ids:
                self.old_ids.pop(test_id, None)
            if len(old_ids) == len(new_ids):
                self.old_ids.update(zip(new_ids, old_ids, strict=True))
            else:
                self._match_substitutes(old_ids, new_ids)

    def match_moved_tests(self) -> None:
        """A new rootdir changes the path in each id, and a moved function or file takes its tests along."""
        for get_key in (_get_location, _get_name_in_file):
            for old_ids, new_ids in self._group_unmatched_ids(get_key):
                self.old_ids.update(zip(new_ids, old_ids, strict=False))

    def match_parameters(self) -> None:
        """Parameter ids and subtest labels may hold a time, an address, or a value that the patch changes."""
        for old_ids, new_ids in self._group_unmatched_ids(_get_parametrized_function):
            old_by_word, new_by_word = _index_unique_words(old_ids), _index_unique_words(new_ids)
            matched_ids: set[str] = set()
            for word, new_id in new_by_word.items():
                if word in old_by_word and matched_ids.isdisjoint((new_id, old_by_word[word])):
                    self.old_ids[new_id] = old_by_word[word]
                    self.substitute_ids.add(new_id)
                    matched_ids.update((new_id, old_by_word[word]))
            self._match_substitutes(
                *([each for each in group if each not in matched_ids] for group in (old_ids, new_ids))
            )

    def match_junit_subtests(self) -> None:
        """Some runners write `test (label)` for each failing subtest, and plain `test` only if there is none."""
        gone_ids, fresh_ids = self._list_unmatched_old_ids(), self.list_unmatched_new_ids()
        new_subtests = _group_ids(self._new, _get_junit_parent_id)
        parents_with_passes = {
            parent_id
            for parent_id, subtest_ids in new_subtests.items()
            if any(self._new[each].outcome not in RED for each in subtest_ids)
        }
        for test_id in gone_ids:
            parent_id = _get_junit_parent_id(test_id)
            if not parent_id or self._old[test_id].outcome not in RED or parent_id in parents_with_passes:
                continue
            old_parent, new_parent = self._old.get(parent_id), self._new.get(parent_id)
            has_parent_run = new_parent.outcome in PASSING | RED if new_parent else parent_id in new_subtests
            if has_parent_run and (old_parent is None or old_parent.outcome in RED):
                self.unreported_ids.add(test_id)
        gone = set(gone_ids)
        for test_id in fresh_ids:
            if self._new[test_id].outcome in RED and (parent_id := _get_junit_parent_id(test_id)) in gone:
                self.old_ids[test_id] = parent_id

    def _group_unmatched_ids(
        self, get_key: Callable[[str, TestRun], Hashable | None]
    ) -> list[tuple[list[str], list[str]]]:
        old_groups = _group_ids(self._list_unmatched_old_ids(), lambda each: get_key(each, self._old[each]))
        new_groups = _group_ids(self.list_unmatched_new_ids(), lambda each: get_key(each, self._new[each]))
        return [(old_ids, new_groups[key]) for key, old_ids in old_groups.items() if key in new_groups]

    def _match_substitutes(self, old_ids: list[str], new_ids: list[str]) -> None:
        """Matches one to one, equal outcomes first, so that a function that has lost cases still shows it."""
        by_outcome = _group_ids(reversed(old_ids), lambda each: self._old[each].outcome)
        remaining_new_ids = []
        for test_id in new_ids:
            if candidates := by_outcome.get(self._new[test_id].outcome):
                self.old_ids[test_id] = candidates.pop()
            else:
                remaining_new_ids.append(test_id)
        remaining_old_ids = [
            test_id for candidates in by_outcome.values() for test_id in reversed(candidates)
        ]
        remaining_old_ids.sort(key=lambda each: SEVERITY[self._old[each].outcome])
        remaining_new_ids.sort(key=lambda each: SEVERITY[self._new[each].outcome])
        self.old_ids.update(zip(remaining_new_ids, remaining_old_ids, strict=False))
        self.substitute_ids.update(test_id for test_id in new_ids if test_id in self.old_ids)


def _group_ids(
    test_ids: Iterable[str], get_key: Callable[[str], Hashable | None]
) -> dict[Hashable, list[str]]:
    groups: dict[Hashable, list[str]] = defaultdict(list)
    for test_id in test_ids:
        if (key := get_key(test_id)) is not None:
            groups[key].append(test_id)
    return dict(groups)


def _index_unique_words(test_ids: list[str]) -> dict[str, str]:
    """Maps each word that tells one of several cases of a function from the others to that case."""
    owners: dict[str, set[str]] = defaultdict(set)
    for test_id in test_ids if len(test_ids) > 1 else ():
        for word in re.findall(r"\w+", test_id):
            owners[word].add(test_id)
    return {word: min(cases) for word, cases in owners.items() if len(cases) == 1}


def _remove_line_numbers(test_id: str) -> str | None:
    template, count = _LINE_NUMBER.subn(r"\1#", test_id)
    return template if count else None


def _get_numbers(test_id: str) -> list[int]:
    return [int(number) for number in re.findall(r"\d{1,9}", test_id)]


def _get_location(test_id: str, test: TestRun) -> Hashable:
    return test.path, test_id.partition("::")[2]


def _get_name_in_file(test_id: str, test: TestRun) -> Hashable | None:
    """A doctest's name starts with that of its module, or is that of its text file."""
    path, _, name = test_id.partition("::")
    *directories, file_name = path.split("/")
    if not name or test.collector:
        return None
    if name == file_name:
        return ""
    module = directories[-1] if file_name == "__init__.py" and directories else file_name.removesuffix(".py")
    _, separator, member = f".{name}.".partition(f".{module}.")
    return f".{member}" if separator and "[" not in name else name


def _get_parametrized_function(test_id: str, _: TestRun) -> Hashable | None:
    node_id, parent_id = ids.get_node_id(test_id), ids.get_parent_id(test_id)
    is_subtest = parent_id != test_id
    if not (is_subtest or node_id.endswith("]")):
        return None
    return ids.get_function_id(test_id), parent_id.removeprefix(node_id), is_subtest


def _get_junit_parent_id(test_id: str) -> str | None:
    owner, separator, name = test_id.rpartition("::")
    start = _JUNIT_SUBTEST_START.search(name)
    return owner + separator + name[: start.start()] if start else None


def _is_unreported_pass(test_id: str, old_test: TestRun, new: dict[str, TestRun]) -> bool:
    parent = new.get(ids.get_parent_id(test_id)) if old_test.is_failure_only else None
    return old_test.outcome in RED and parent is not None and parent.outcome in PASSING


def _find_collector(test_id: str, tests: dict[str, TestRun]) -> TestRun | None:
    for ancestor_id in ids.list_ancestor_ids(test_id):
        if (test := tests.get(ancestor_id)) and test.collector:
            return test
    return None
