"""The entry point of the `kitbuild` command."""

import gc
import signal
import sys

from kitbuild.core import streams
from kitbuild.core.errors import HostError, exit_code_of


def main() -> None:
    # Start-up and tree indexes create many long-lived objects, so garbage collection only costs time.
    gc.set_threshold(200_000)
    output = streams.guard()
    try:
        from kitbuild.cli import main as program

        program.main()
    except KeyboardInterrupt as interruption:  # outside the program's own handler
        raise SystemExit(exit_code_of(interruption)) from None
    except SystemExit as ending:
        sys.stdout.flush()
        if ending.code or not output.error:
            raise
        raise SystemExit(_report_lost_output(output.error)) from None
    finally:
        gc.freeze()


def _report_lost_output(error: OSError) -> int:
    """Returns the exit code of a command that succeeded, but could not print its result."""
    if isinstance(error, BrokenPipeError):
        return 128 + signal.SIGPIPE
    print(f"error: cannot write to standard output: {error.strerror}", file=sys.stderr)
    return HostError.exit_code


if __name__ == "__main__":
    main()
