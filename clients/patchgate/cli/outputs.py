"""The forms in which `check` gives its results, for one patch or many."""

from __future__ import annotations

from collections.abc import Callable
from pathlib import Path
from typing import Self

import click

from patchgate.printable import printable
from patchgate.results import Reason, Result, Verdict

_FORMS = {
    "json": "Print the whole result as one line of JSON.",
    "feedback": "Print what broke, briefly, for the model that wrote the patch.",
    "markdown": "Print a comment for a pull request.",
}


def output_options(command: Callable[..., None]) -> Callable[..., None]:
    file = click.Path(dir_okay=False, writable=True, path_type=Path)
    command = click.option("--junit", type=file, help="Also write the results to FILE as JUnit XML.")(command)
    for form, description in reversed(_FORMS.items()):
        command = click.option(f"--{form}", is_flag=True, help=description)(command)
    return command


class Outputs:
    """Those that cover all the results are written as its block ends."""

    def __init__(self, arguments: dict[str, object]) -> None:
        """Takes its own options out of `arguments`."""
        forms = [form for form in _FORMS if arguments.pop(form)]
        if len(forms) > 1:
            raise click.UsageError(f"--{forms[0]} and --{forms[1]} both use standard output. Give one.")
        self.form = forms[0] if forms else ""
        self._junit = arguments.pop("junit")
        self._results: list[Result] = []

    def __enter__(self) -> Self:
        return self

    def take(self, result: Result, *, one_of_many: bool) -> str:
        """Returns the text to print now, if the chosen form has one."""
        if self._junit or self.form == "markdown":
            self._results.append(result)
        if self.form == "json":
            from patchgate.json_form import to_json

            return to_json(result)
        if self.form == "feedback":
            heading = f"== {printable(result.label, one_line=True)}\n"
            return f"{heading}{result.feedback()}\n" if one_of_many else result.feedback()
        return ""

    def __exit__(self, _: object, error: BaseException | None, __: object) -> None:
        if error:  # CI must not be left with an earlier run's report, or with only the green part of this one
            reason = Reason("no_verdict", str(error) if isinstance(error, Exception) else "interrupted")
            self._results.append(Result("", Verdict.ERROR, (reason,)))
        if self.form == "markdown":
            from patchgate.reports.markdown import markdown

            print(markdown(self._results), flush=True)
        if isinstance(self._junit, Path):
            from patchgate.reports.junit import junit

            self._junit.parent.mkdir(parents=True, exist_ok=True)
            self._junit.write_bytes(junit(self._results))
