from pathlib import Path

from hypothesis import given
from hypothesis import strategies as st

from modeltests.suites.case import Case
from modeltests.suites.shards import part_of
from modeltests.suites.suite import Suite


def suites_at(folder, names):
    return [Suite(folder, [Case("suite", name, Path(folder, name)) for name in names])]


@given(st.dictionaries(st.text("abc", max_size=4), st.none() | st.floats(0, 1000), max_size=30), st.integers(1, 6))
def test_each_case_is_in_one_shard_wherever_the_suite_lies_and_the_shards_are_even(lengths, count):
    durations = {("suite", name): seconds for name, seconds in lengths.items() if seconds is not None}
    parts = [part_of(suites_at(f"/machine-{n}", lengths), (n, count), durations) for n in range(1, count + 1)]
    shards = [[case.id for case in part.suites[0].cases] for part in parts]
    assert sorted(name for shard in shards for name in shard) == sorted(lengths)
    assert all(part.owners == parts[0].owners for part in parts)
    if not durations:
        assert shards == [list(lengths)[n::count] for n in range(count)]
    elif len(durations) == len(lengths):
        loads = [sum(lengths[name] for name in shard) for shard in shards]
        assert max(loads) - min(loads) <= max(lengths.values()) + 0.1
