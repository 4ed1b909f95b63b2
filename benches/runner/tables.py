"""Formats measurements and prints them as Markdown tables."""

from collections.abc import Iterable, Sequence


def print_table(
    title: str, note: str, header: Sequence[str], rows: Iterable[Sequence[str]]
) -> None:
    """Prints each row as it is measured, and nothing if there are no rows."""
    for index, row in enumerate(rows):
        if index == 0:
            print(f"\n## {title}\n\n{note}\n\n| {' | '.join(header)} |\n{'|---' * len(header)}|")
        print(f"| {' | '.join([*row, *[''] * (len(header) - len(row))])} |", flush=True)


def format_duration(seconds: float) -> str:
    if seconds < 0.1:
        return f"{seconds * 1000:.1f} ms"
    return f"{seconds:.3f} s" if seconds < 1 else f"{seconds:.2f} s"


def format_memory(mib: float) -> str:
    return f"{mib:.0f} MiB"


def format_ratio(ratio: float) -> str:
    return f"{ratio:.2f}x"


def format_target_status(is_met: bool, target: str) -> str:
    return f"{target}: {'met' if is_met else '**missed**'}"


def format_minimum_status(ratio: float, minimum: float) -> str:
    return format_target_status(ratio >= minimum, f"{minimum:g}x")


def format_limit_status(value: float, limit: float, unit: str = "x") -> str:
    return format_target_status(value <= limit, f"{limit:g}{unit}")
