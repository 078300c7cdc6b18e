"""jit.py extends a private class of numba's. These fail if a release of numba changes what it relies on."""

import os
import subprocess
import sys

CODE = """if True:
    import sys
    import numpy as np
    from scenescore.curves import step_average_precision as kernel
    print(kernel(np.array([1, 1, 2]), np.array([0, 1, 1]), 2.0), sum(kernel.stats.cache_hits.values()))
    print("numba.np.arraymath" in sys.modules)
"""


def test_a_second_process_loads_the_machine_code_without_starting_the_compiler(tmp_path):
    environment = os.environ | {"NUMBA_CACHE_DIR": str(tmp_path)}
    first, second = (
        subprocess.check_output([sys.executable, "-c", CODE], env=environment, text=True).split()
        for _ in range(2)
    )
    average_precision = str(0.5 + 0.5 * 2 / 3)
    assert first == [average_precision, "0", "True"]
    assert second == [average_precision, "1", "False"]
