import gc


def main() -> None:
    # Start-up and tree indexes make many objects that all stay, so seeking cycles only costs time.
    gc.set_threshold(200_000)
    from kitbuild.cli import main as program

    try:
        program.main()
    finally:
        gc.freeze()


if __name__ == "__main__":
    main()
