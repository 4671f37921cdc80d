"""A short fault injection run without PyTorch. `training/test_trainer.py` covers the networks."""

from pathlib import Path

import samples


def test_kills_and_full_disks_lose_no_data_and_leave_no_partial_files():
    code = (
        "from benchmarks.faults import JOBS, run_fault_injection\n"
        "names = [name for name in JOBS if 'tag' not in name]\n"
        "print(run_fault_injection(names, kill_count=2, disk_full_count=1))"
    )
    output = samples.run_python(code, PYTHONPATH=str(Path(__file__).parent.parent), SMALL_DISK="")
    assert output.splitlines()[-1] == "0", output
