import pytest

from netmuster.model.link import ProbeReport
from netmuster.scheduler.verdicts import Judge, MemberState


@pytest.mark.parametrize(
    ("word", "is_encrypted", "has_failed"),
    [("never_heard", False, True), ("never_heard", True, False), ("lost", True, True)],
)
def test_an_encrypted_host_does_not_fail_for_watchers_that_it_has_not_been_told_of(word, is_encrypted, has_failed):
    def fleet(first, second):
        return [MemberState("a", "a", True, probes=first), MemberState("b", "b", True, probes=second), silent]

    judge, silent = Judge(patience=3600), MemberState("c", "c", alive=False)
    judge.rule(fleet(ProbeReport(heard=("b", "c")), ProbeReport(heard=("a",))), 0, 0, is_encrypted)

    accusing = fleet(*(ProbeReport(heard=(other,), **{word: ("c",)}) for other in "ba"))
    rulings = [judge.rule(accusing, 0, now, is_encrypted) for now in (1, 10)]

    assert bool(rulings[-1].verdicts["c"].failure) == has_failed
