import pytest

from patchgate.results import Outcome
from patchgate_runner.cluster.pulse import Pulse
from patchgate_runner.faults import Fault
from patchgate_runner.runs import CaseRun, Report, Run, StepRun, TestRun

GREEN = StepRun("s", 0)
RED = [
    StepRun("s", 1),
    StepRun("s", 0, limit="case_timeout"),
    StepRun("s", 0, cases=(CaseRun(1, b"", b""),)),
    StepRun("s", 0, report=Report("pytest", {"t": TestRun(Outcome.FAILED)})),
]


def vouched(step, *, before=0, during=0, noticed=True):
    times = [0]
    pulse = Pulse(lambda: sum(times))
    times.append(before)

    def run():
        times.append(during)
        if noticed:
            pulse.beat()
        return Run((GREEN, step))

    return pulse.vouch(run).steps[-1]


@pytest.mark.parametrize("noticed", [True, False])
@pytest.mark.parametrize("step", RED)
def test_a_red_run_across_a_pause_is_our_fault(step, noticed):
    with pytest.raises(Fault, match="stood still"):
        vouched(step, during=3, noticed=noticed)


def test_other_runs_stand():
    assert vouched(GREEN, during=3) == GREEN
    assert vouched(RED[0], during=1) == vouched(RED[0], before=3) == RED[0]
