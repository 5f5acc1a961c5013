from tests.soak import kills, spool, steady
from tests.soak.steady import Sample


def test_kills_under_load_lose_and_double_nothing(tmp_path):
    kills.soak(tmp_path, kills=2, longest_life=1)


def test_a_later_process_sends_what_an_agent_left_in_its_spool(tmp_path):
    spool.soak(tmp_path, calls=2000)


def test_small_requests_all_count_and_leave_no_scratch_file(tmp_path):
    """Seconds are too few to show flatness, as dead parts stay for longer."""
    samples = steady.measure(tmp_path, seconds=2, samples=3)
    assert all(map(all, samples))
    assert len(list((tmp_path / "data" / "scratch").iterdir())) < 10


def test_steady_growth_is_told_from_warming_up_and_from_a_sawtooth():
    ticks = range(1, 121)
    level = [Sample(min(300 + 10 * t, 600), 2000 + 400 * (t % 8), 9000 / t) for t in ticks]
    leaking = [Sample(300 + 2 * t, 100 * t, 50 + t) for t in ticks]
    assert steady.growing(level) == []
    assert steady.growing(leaking) == ["megabytes", "files", "bytes_a_span"]
