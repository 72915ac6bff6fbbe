import signal
import sys


def exit_on_signals() -> None:
    """A CI job's timeout and a closed terminal then cancel a check as Ctrl-C does. Under nohup, it goes on."""
    for number in (signal.SIGTERM, signal.SIGHUP):
        if signal.getsignal(number) == signal.SIG_DFL:
            signal.signal(number, lambda number, _: sys.exit(128 + number))
