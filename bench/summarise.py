#!/usr/bin/env python3
"""Turns results of `aicf bench --json` into the performance page's table, and its chart."""

import argparse
import json
import statistics
from dataclasses import dataclass
from html import escape
from math import log
from pathlib import Path


@dataclass
class Row:
    name: str
    device: str
    speedups: list[float]
    untuned: list[float]  # the speed of dispatch's choice, as a share of the best contender's

    @property
    def mean(self) -> float:
        return statistics.geometric_mean(self.speedups)

    @property
    def untuned_cell(self) -> str:
        """Empty if `--only` kept dispatch's choice out of any race."""
        is_whole = len(self.untuned) == len(self.speedups)
        return f"{statistics.geometric_mean(self.untuned):.2f}" if is_whole else ""


def read_row(file: Path) -> Row:
    result = json.loads(file.read_text(encoding="utf-8"))
    cases = result["cases"]
    fastest = [
        case["time_us"]
        if case["baseline"] == "bandwidth"  # a sweep is nothing that dispatch could choose
        else min(case["time_us"], case["baseline_time_us"])
        for case in cases
    ]
    return Row(
        name=file.stem.removeprefix("gemm_"),
        device=result["device"],
        speedups=[case["speedup"] for case in cases],
        untuned=[
            time / case["dispatch_time_us"]
            for time, case in zip(fastest, cases, strict=True)
            if case["dispatch_time_us"] is not None
        ],
    )


def table(rows: list[Row]) -> str:
    lines = ["| workload | cases | speedup | worst | best | untuned |", "|---|---|---|---|---|---|"]
    lines += [
        f"| {row.name} | {len(row.speedups)} | {row.mean:.3f} | {min(row.speedups):.2f} "
        f"| {max(row.speedups):.2f} | {row.untuned_cell} |"
        for row in rows
    ]
    return "\n".join(lines)


def chart(rows: list[Row]) -> str:
    """A dot for each case and a mark for each workload's mean, on a logarithmic axis."""
    left, width, top, step = 100, 560, 44, 26
    low = min(0.75, *(min(row.speedups) for row in rows))
    high = max(2.0, *(max(row.speedups) for row in rows)) * 1.05
    bottom = top + step * len(rows)

    def x(speedup: float) -> str:
        return f"{left + width * log(speedup / low) / log(high / low):.1f}"

    parts = [
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{left + width + 70}"'
        f' height="{bottom + 28}" font-family="sans-serif" font-size="13">',
        '<rect width="100%" height="100%" fill="white"/>',
        '<text x="12" y="22">Speedup over cuBLAS,'
        f" {escape(rows[0].device)}. Dots: cases. Bars: means.</text>",
    ]
    for tick in (tick for tick in (0.8, 1, 1.25, 1.5, 2, 3, 4, 6, 8) if low <= tick <= high):
        colour = "#222" if tick == 1 else "#ddd"
        parts.append(f'<path d="M{x(tick)} {top - 6}V{bottom}" stroke="{colour}"/>')
        parts.append(f'<text x="{x(tick)}" y="{bottom + 17}" text-anchor="middle">{tick}x</text>')
    for index, row in enumerate(rows):
        y = top + step * index + step // 2
        parts.append(f'<text x="12" y="{y + 4}">{escape(row.name)}</text>')
        parts += [
            f'<circle cx="{x(speedup)}" cy="{y}" r="3.5" fill="#2a7de1" opacity=".4"/>'
            for speedup in row.speedups
        ]
        parts.append(f'<path d="M{x(row.mean)} {y - 9}v18" stroke="#d9480f" stroke-width="3"/>')
        parts.append(f'<text x="{left + width + 14}" y="{y + 4}">{row.mean:.3f}x</text>')
    return "\n".join([*parts, "</svg>\n"])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("results", nargs="+", type=Path, help="one JSON file for each row")
    parser.add_argument("--svg", type=Path, help="where to write the chart")
    arguments = parser.parse_args()
    rows = [read_row(file) for file in arguments.results]
    print(table(rows))
    if arguments.svg:
        arguments.svg.write_text(chart(rows), encoding="utf-8")


if __name__ == "__main__":
    main()
