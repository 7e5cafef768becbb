"""Times steadfit beside its rivals, and checks that they give the same answers.

Most laptops have AVX2 and no more, so a processor with AVX-512 is held to that: in Numba, and alike
in NumPy and OpenBLAS. `STEADFIT_BENCH_NATIVE=1` lifts it. This must come before they are imported.
"""

import os
from pathlib import Path

CPUINFO = Path("/proc/cpuinfo").read_text() if Path("/proc/cpuinfo").exists() else ""
IS_HELD_TO_AVX2 = "avx512f" in CPUINFO and not os.environ.get("STEADFIT_BENCH_NATIVE")
if IS_HELD_TO_AVX2:
    os.environ |= {
        "NUMBA_CPU_NAME": "haswell",
        "NUMBA_CPU_FEATURES": "+avx2,+fma",
        "OPENBLAS_CORETYPE": "Haswell",
        "NPY_DISABLE_CPU_FEATURES": "X86_V4 AVX512_ICL AVX512_SPR",
    }
