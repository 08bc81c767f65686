import os

import pytest

from evocontrol.engine.backends import threads

V1 = {"cpu/cpu.cfs_period_us": "100000\n"}


@pytest.mark.parametrize(
    ("files", "cores"),
    [
        ({}, 64),
        ({"cpu.max": "max 100000\n"}, 64),
        ({"cpu.max": "250000 100000\n"}, 3),
        ({"cpu.max": "10000 100000\n"}, 1),
        ({"cpu.max": "9900000 100000\n"}, 64),
        ({**V1, "cpu/cpu.cfs_quota_us": "-1\n"}, 64),
        ({**V1, "cpu/cpu.cfs_quota_us": "400000\n"}, 4),
    ],
)
def test_a_containers_quota_bounds_the_cores(files, cores, tmp_path, monkeypatch):
    (tmp_path / "cpu").mkdir()
    for name, content in files.items():
        (tmp_path / name).write_text(content)
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: range(64), raising=False)
    monkeypatch.setattr(threads, "_CGROUP", tmp_path)
    monkeypatch.setattr(threads, "_cores", threads._cores.__wrapped__)
    assert (threads.thread_count(None), threads.thread_count(8)) == (cores, 8)
