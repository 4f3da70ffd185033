import gc


def main() -> None:
    # Start-up and tree indexes make many objects that all stay, so seeking cycles only costs time.
    gc.set_threshold(200_000)
    try:
        from kitbuild.cli import main as program

        program.main()
    except KeyboardInterrupt as interruption:  # before or after the program handles it
        raise SystemExit(128 + getattr(interruption, "number", 2)) from None
    finally:
        gc.freeze()


if __name__ == "__main__":
    main()
