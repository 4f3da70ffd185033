"""The entry point of the `kitbuild` command."""

import gc


def main() -> None:
    # Start-up and tree indexes create many long-lived objects, so garbage collection only costs time.
    gc.set_threshold(200_000)
    try:
        from kitbuild.cli import main as program

        program.main()
    except KeyboardInterrupt as interruption:  # outside the program's own handler
        from kitbuild.core.errors import exit_code_of

        raise SystemExit(exit_code_of(interruption)) from None
    finally:
        gc.freeze()


if __name__ == "__main__":
    main()
