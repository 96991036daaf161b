#!/usr/bin/env python3
"""Prints random GEMMs for aicf_gemm_survey, of the sizes and kinds that models have."""

import argparse
import random


def problem(chance: random.Random) -> str:
    def length(least: int, most: int, multiples: list[int]) -> int:
        multiple = chance.choice(multiples)
        return max(1, round(least * (most / least) ** chance.random() / multiple)) * multiple

    while True:
        m = chance.choice(
            [length(1, 128, [1]), length(64, 2048, [1, 32]), length(256, 16384, [1, 64])]
        )
        n = (
            length(32, 1024, [1, 8, 32])
            if chance.random() < 0.15
            else length(512, 32768, [64, 256, 512])
        )
        k = length(64, 65536, [8, 64]) if chance.random() < 0.2 else length(1024, 20000, [256, 512])
        if m * n * k < 2e11 and (m + n) * k < 4e8:
            break
    a = f"bf16:{k}x{m}.T" if chance.random() < 0.06 else f"bf16:{m}x{k}"
    b = f"bf16:{k}x{n}" if chance.random() < 0.25 else f"bf16:{n}x{k}.T"
    bias, residual = f" bias=bf16:{n}", f" c=bf16:{m}x{n}"
    epilogues = ["", bias, residual, bias + " activation=gelu_tanh", bias + " activation=gelu"]
    return f"{a} {b}{chance.choices(epilogues, [16, 2, 2, 1, 0.5])[0]}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("count", type=int)
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    chance = random.Random(arguments.seed)
    print("\n".join(problem(chance) for _ in range(arguments.count)))


if __name__ == "__main__":
    main()
