"""`python -m aicf` is the `aicf` command."""

from aicf._command import main

main()
