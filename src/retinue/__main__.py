import gc
import os
import sys


def main() -> None:
    gc.set_threshold(200_000)  # start-up makes many objects, and no garbage
    # Otherwise a socket or the store would take the place of a standard stream that was closed.
    for name, mode in ("stdin", "r"), ("stdout", "w"), ("stderr", "w"):
        if getattr(sys, name) is None:
            setattr(sys, name, os.fdopen(os.open(os.devnull, os.O_RDWR), mode))
    try:
        from retinue.cli.main import retinue

        retinue(prog_name="retinue")
    finally:
        gc.freeze()  # skips a last collection of everything


if __name__ == "__main__":
    main()
