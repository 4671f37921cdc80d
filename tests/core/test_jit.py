from samples import run_python

KERNEL = "from dunnock.core.jit import kernel\n{}\n@kernel\ndef {}():\n    return {}\n"


def test_change_in_a_called_kernel_invalidates_the_cache(tmp_path):
    (tmp_path / "outer.py").write_text(KERNEL.format("from inner import inner", "outer", "inner()"))
    code = "from outer import outer; print(outer(), sum(outer.stats.cache_hits.values()))"
    outputs = []
    for value in ("1", None, "22"):
        if value:
            (tmp_path / "inner.py").write_text(KERNEL.format("", "inner", value))
        outputs.append(run_python(code).strip())
    assert outputs == ["1 0", "1 1", "22 0"]
