from thyrofed_server.consortium.queue import StudyQueue

SITES = {1: "ab", 2: "bc", 3: "de", 4: "ac"}


def test_studies_that_share_a_site_go_in_the_order_in_which_they_became_ready():
    queue = StudyQueue()
    assert queue.ahead_of(1, False, SITES) == []  # it began first, but waits for approval
    assert [queue.ahead_of(run, True, SITES) for run in (2, 3, 1, 4)] == [[], [], [2], [2, 1]]
    without_2 = {run: sites for run, sites in SITES.items() if run != 2}
    assert [queue.ahead_of(run, True, without_2) for run in (4, 1)] == [[1], []]


def test_a_study_that_is_held_up_lets_others_pass_and_keeps_its_place():
    queue = StudyQueue()
    assert [queue.ahead_of(run, True, SITES) for run in (1, 2)] == [[], [1]]
    queue.ahead_of(1, False, SITES)
    assert queue.ahead_of(2, True, SITES) == []
    assert [queue.ahead_of(run, True, SITES) for run in (1, 2)] == [[], [1]]
