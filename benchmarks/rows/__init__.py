"""The rows of the table: each one's title, and the function that fills it in."""

from functools import partial

from benchmarks import workloads
from benchmarks.rows import cold, fail_fast, golden, large_repo, latency, sustained

_CLI = ("patchgate-cli",)

ROWS = {
    "no-op": ("No-op gate", partial(latency.measure, workloads.no_op, 5, _CLI)),
    "small": ("20 small tests", partial(latency.measure, workloads.small, 7, ())),
    **{
        name: (f"The suite of {name}", partial(latency.measure, lay_out, 3, _CLI))
        for name, lay_out in workloads.SUITES.items()
    },
    "fail-fast": ("Breaks of more-itertools", fail_fast.measure),
    "repeated": ("A repeated check", latency.measure_repeated),
    "large-repo": ("50,000 files, 300 MB", large_repo.measure),
    "golden": ("500 golden cases", golden.measure),
    "sustained": ("20 small tests, all cores busy", sustained.measure),
    "cold": ("A cold start", cold.measure_start),
    "image-build": ("An empty machine", cold.measure_build),
}
ON_REQUEST = {"image-build"}
