import numpy as np

from thyrofed.cases import Case
from thyrofed.systems.nodules.memory import Memory


def recall(memory, key, digests):
    """The cases that had to be computed."""
    computed = []

    def compute(cases):
        computed.extend(case.digest for case in cases)
        return [np.full(10_000, ord(case.digest), np.uint8) for case in cases]

    values = memory.each(key, [Case(digest, "p", "train") for digest in digests], compute)
    assert [chr(value[0]) for value in values] == list(digests)
    return "".join(computed)


def test_each_case_is_computed_once_for_each_key():
    memory = Memory()
    assert [recall(memory, 1, "aba"), recall(memory, 1, "bc"), recall(memory, 2, "b")] == ["ab", "c", "b"]


def test_past_its_limit_it_forgets_what_was_used_longest_ago_and_still_answers():
    memory = Memory(25_000)
    assert [recall(memory, 1, digests) for digests in ("ab", "a", "c", "ab")] == ["ab", "", "c", "b"]
    assert recall(memory, 1, "abcdef") == "cdef"
