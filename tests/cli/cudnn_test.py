"""What the cudnn plugin decides without a GPU."""

from sandbox import Sandbox, main

CACHE = "bf16:2x2x256x64 bf16:2x2x256x64"
DECODE = f"bf16:2x8x1x64 {CACHE}"
PREFILL = f"bf16:2x8x200x64 {CACHE}"
TUNED, FALLBACK = 30000, 10000


class Cudnn(Sandbox):
    def candidate(self, problem: str, device: str = "sm_90") -> dict:
        candidates = self.json(f"explain attention {problem} --device {device}")["candidates"]
        return next(each for each in candidates if each["id"] == "cudnn/attention")

    def test_untuned_it_ranks_between_our_kernels_and_the_fallback(self) -> None:
        for problem in (f"{PREFILL} --attr window=9", f"{DECODE} k_lengths=i32:2"):
            self.assertIn(self.candidate(problem)["priority"], range(FALLBACK + 1, TUNED), problem)

    def test_it_declines_what_cudnn_would_get_wrong(self) -> None:
        for problem, reason in (
            (f"{PREFILL} k_lengths=i32:2", "only with one query"),
            (f"bf16:2x8x300x64 {CACHE} --attr causal=true", "sees no key"),
            (f"bf16:2x8x1x64+1 {CACHE}", "aligned to 16 bytes"),
            (f"{PREFILL} mask=bool:200x256", "a mask in q's dtype"),
        ):
            self.assertIn(reason, self.candidate(problem)["reason"])


if __name__ == "__main__":
    main()
