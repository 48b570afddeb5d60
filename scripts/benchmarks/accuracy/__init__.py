"""Accuracy above the species, against megablast, Mash and sourmash."""


def main(argv: list[str]) -> None:
    from scripts.benchmarks.accuracy import report

    report.main(argv)
