import gc


def main() -> None:
    # Start-up makes many objects and no garbage, and a fleet makes few cycles. Collecting less often helps both.
    gc.set_threshold(200_000, 5, 10)
    try:
        from retinue.cli.main import retinue

        retinue(prog_name="retinue")
    finally:
        gc.freeze()  # skips a last collection of everything


if __name__ == "__main__":
    main()
