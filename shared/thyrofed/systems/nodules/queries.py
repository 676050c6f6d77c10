"""A round of local training of the finder or of a member. All else comes from the approved study."""

from typing import ClassVar, Literal

from pydantic import Field

from thyrofed.blobs import Blob
from thyrofed.query import Query, SiteView, Update
from thyrofed.refusals import Reason, Refused

_PLAIN = "the change in the weights of {}, the number of cases and their mean loss"
_PRIVATE = "the change in the trained weights of {}, with each patient's part clipped and noise added"


class Round(Query):
    numbers: ClassVar[Literal["statistics", "weights"]] = "weights"

    group: Literal["train"] = "train"
    part: str
    weights: dict[str, Blob]
    number: int = Field(ge=0)

    def answer(self, site: SiteView) -> Update:
        from thyrofed.systems.nodules.system import nodule_system  # which imports this module

        system = nodule_system(site)
        if self.part not in ([system.finder.name] if self.annotated else system.members):
            raise Refused(Reason.NOT_ALLOWED)
        return system.local_round(self.part, self.weights, self.number, site)


class FinderRound(Round):
    name = "finder_round"
    leaves = _PLAIN.format("the network that finds nodules")
    annotated = True


class PrivateFinderRound(FinderRound):
    name = "private_finder_round"
    leaves = _PRIVATE.format("the network that finds nodules")


class MemberRound(Round):
    name = "member_round"
    leaves = _PLAIN.format("one classifier")


class PrivateMemberRound(MemberRound):
    name = "private_member_round"
    leaves = _PRIVATE.format("one classifier")
