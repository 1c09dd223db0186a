"""The benchmarks."""

import os

# Jobs are timed warm, so a kernel is compiled at its first use. `first_run` times the waiting.
os.environ["DOWNSLOPE_COMPILE_AFTER"] = "0"
