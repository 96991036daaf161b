#!/usr/bin/env python3
"""Fits the constants in plugins/tensor_core/costs.hpp to a survey, and judges them on others.

Each survey is what aicf_gemm_survey printed, after gzip. Build aicf_gemm_estimates first.
"""

import argparse
import ctypes
import gzip
import itertools
import re
import statistics
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

Vector = NDArray[np.float64]

ROOT = Path(__file__).resolve().parents[2]
COSTS = ROOT / "plugins/tensor_core/costs.hpp"
CONSTANT = re.compile(r"double (\w+) = ([^;]+);")
SHARES = ("memory", "repack_memory")  # of a peak, so at most 1
VENDOR_GRID = {
    "vendor_launch": np.linspace(4000, 16000, 7),
    "vendor_products": np.linspace(1.2, 2.1, 10),
    "vendor_memory": np.linspace(1.2, 3, 7),
}


@dataclass
class Case:
    operands: str
    index: int
    places: NDArray[np.int64]  # of the tactics that were timed, among all that can run it
    times: Vector
    ours: int  # of those, after which comes cuBLAS if it takes the case
    best_cublas: float  # or infinity where cuBLAS declines


class Model:
    """The plugin's own code, so that the fit and the plugin cannot differ."""

    def __init__(self, library: Path) -> None:
        self.library = ctypes.CDLL(str(library))
        self.library.add_case.restype = ctypes.c_char_p
        self.cases = 0

    def read(self, survey: Path) -> list[Case]:
        header, *lines = gzip.decompress(survey.read_bytes()).decode().splitlines()
        device = [ctypes.c_int64(int(figure)) for figure in header.split("\t")[1].split()]
        cases = []
        for line in lines:
            operands, results = line.split("\t")
            labels = self.library.add_case(operands.encode(), *device).decode().split()
            timed = dict(result.split("=") for result in results.split())
            places = [place for place, label in enumerate(labels) if label in timed]
            times = [float(timed[labels[place]]) for place in places]
            ours = len(places) - ("cublas" in timed)
            best_cublas = float(timed.get("best_cublas", "inf"))
            cases.append(
                Case(operands, self.cases, np.array(places), np.array(times), ours, best_cublas)
            )
            self.cases += 1
        return cases

    def estimate(self, costs: Vector, case: Case) -> Vector:
        result = np.empty(len(case.places))
        index, count = ctypes.c_size_t(case.index), ctypes.c_size_t(len(result))
        self.library.estimate(costs.ctypes, index, case.places.ctypes, count, result.ctypes)
        return result


def residuals(model: Model, costs: Vector, cases: list[Case]) -> Vector:
    """Errors in the logarithm of time, and what the model's choices lose. Only the order within a
    case decides what runs, so a case's common error counts less, and slow tactics hardly at all."""
    parts = []
    for case in cases:
        estimates, times = model.estimate(costs, case)[: case.ours], case.times[: case.ours]
        chances = (estimates.min() / estimates) ** 60  # of being chosen, smoothed
        loss = chances @ np.log(times / times.min()) / chances.sum()
        errors = np.log(estimates / times)
        weights = (times.min() / times) ** 6
        weights /= weights.sum()
        common = weights @ errors
        parts += [np.sqrt(weights) * (errors - common), np.array([0.3 * common, 2.5 * loss])]
    return np.concatenate(parts)


def fit(model: Model, names: list[str], start: Vector, cases: list[Case]) -> Vector:
    """Levenberg-Marquardt on the constants' logarithms. A weak pull toward their start keeps those
    in place that the survey says nothing of."""
    ceiling = np.array([1 if name in SHARES else np.inf for name in names])

    def errors_at(logs: Vector) -> Vector:
        costs = np.minimum(start * np.exp(logs), ceiling)
        return np.concatenate([residuals(model, costs, cases), 0.01 * logs])

    logs, damping = np.zeros(len(start)), 0.01
    for _ in range(15):
        errors = errors_at(logs)
        slopes = np.array(
            [(errors - errors_at(logs - 1e-4 * axis)) / 1e-4 for axis in np.eye(len(logs))]
        )
        while damping < 1e4:
            curvature = slopes @ slopes.T + damping * np.eye(len(logs))
            trial = logs - np.linalg.solve(curvature, slopes @ errors)
            if np.linalg.norm(errors_at(trial)) < np.linalg.norm(errors):
                logs, damping = np.minimum(trial, np.log(ceiling / start)), damping / 4
                break
            damping *= 4
    return np.asarray(start * np.exp(logs))


def chosen_times(model: Model, costs: Vector, cases: list[Case]) -> Vector:
    return np.array([case.times[model.estimate(costs, case).argmin()] for case in cases])


def fit_vendor(model: Model, names: list[str], costs: Vector, cases: list[Case]) -> Vector:
    """cuBLAS's time cannot be modelled closely, and a wrong guess costs more than a right one
    gains. So its roofline is put where the choices are fastest, among all on a grid."""
    finals = [final_of(case, model.estimate(costs, case)) for case in cases]
    best = np.array([case.times.min() for case in cases])
    places = [names.index(name) for name in VENDOR_GRID]

    def with_roofline(roofline: tuple[float, ...]) -> Vector:
        trial = costs.copy()
        trial[places] = roofline
        return trial

    return min(
        map(with_roofline, itertools.product(*VENDOR_GRID.values())),
        key=lambda trial: np.linalg.norm(np.log(chosen_times(model, trial, finals) / best)),
    )


def final_of(case: Case, estimates: Vector) -> Case:
    """The case with only our choice and cuBLAS left."""
    kept = [int(estimates[: case.ours].argmin()), *range(case.ours, len(case.places))]
    return replace(case, places=case.places[kept], times=case.times[kept], ours=1)


def judge(model: Model, costs: Vector, name: str, cases: list[Case]) -> None:
    """Prints how fast the model's choice is, among the tactics that were timed."""
    chosen = chosen_times(model, costs, cases)
    peers = {
        "the best": [min(case.times.min(), case.best_cublas) for case in cases],
        "cuBLAS": [case.best_cublas for case in cases],
    }
    for peer, times in peers.items():
        ratios = np.array(times) / chosen
        mean = statistics.geometric_mean(ratios[np.isfinite(ratios)])
        worst = cases[int(ratios.argmin())].operands
        losses = f"{np.count_nonzero(ratios < 0.9)} of {len(cases)} under 0.90"
        print(f"{name}: {mean:.3f} of {peer}, {losses}, and at worst {ratios.min():.2f} ({worst})")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("surveys", nargs="+", type=Path, help="to judge the constants on")
    parser.add_argument("--fit", type=Path, help="first fit them to this survey, and write them")
    parser.add_argument("--build", type=Path, default=ROOT / "build", help="the build folder")
    arguments = parser.parse_args()
    model = Model(arguments.build / "bench/libaicf_gemm_estimates.so")
    source = COSTS.read_text(encoding="utf-8")
    constants = dict(CONSTANT.findall(source))
    costs = np.array([float(value) for value in constants.values()])
    if costs.nbytes != model.library.size_of_costs():
        parser.error(f"each constant in {COSTS} must stand on one line, and be built")
    if arguments.fit:
        cases, names = model.read(arguments.fit), list(constants)
        costs = fit_vendor(model, names, fit(model, names, costs, cases), cases)
        values = {name: float(f"{cost:.3g}") for name, cost in zip(constants, costs, strict=True)}
        fitted = CONSTANT.sub(lambda match: f"double {match[1]} = {values[match[1]]:g};", source)
        COSTS.write_text(fitted, encoding="utf-8")
        costs = np.array(list(values.values()))
    for survey in arguments.surveys:
        judge(model, costs, survey.name, model.read(survey))


if __name__ == "__main__":
    main()
