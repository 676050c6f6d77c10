"""Everything that the coordinator can ask of a site, and everything that a site can send back."""

import hashlib
import json
from typing import Annotated, Any, Literal, Self

from pydantic import Field, NonNegativeInt, PositiveInt, StringConstraints

from thyrofed.blobs import Blob
from thyrofed.masking.encoding import Scale
from thyrofed.masking.party import PublicKeys
from thyrofed.query import Group, Query
from thyrofed.refusals import Reason
from thyrofed.settings import Strict
from thyrofed.study import Id as Id
from thyrofed.study import Name, Names

Identity = Annotated[str, StringConstraints(pattern=r"^[0-9a-f]{64}$")]

DeliveredFile = Annotated[
    str,
    StringConstraints(
        pattern=r"^(report\.html|results\.(json|csv)|model(/without-[\w.-]+)?/(model\.json|weights\.safetensors))$"
    ),
]


def make_id(*parts: object) -> str:
    return hashlib.sha256(json.dumps(parts).encode()).hexdigest()[:32]


class Receipt(Strict):
    """How many runs and noised releases a site's ledger holds. The coordinator took part in them all."""

    runs: NonNegativeInt = 0
    charges: NonNegativeInt = 0


class Open(Strict):
    """Asks a site to take part in a run. Answered by `Opened`."""

    run: Id
    version: str
    study: dict[str, Any]  # read only once the versions are known to agree
    members: dict[Name, Identity]
    receipts: dict[Name, Receipt] = {}


class Opened(Strict):
    declared_patients: NonNegativeInt
    min_patients: PositiveInt
    groups: tuple[Group, ...]  # those with `min_patients` patients or more
    annotated_groups: tuple[Group, ...] = ()  # the same for the queries that read annotated cases
    has_protected: bool  # whether the ledger keeps some patients from un-noised queries
    synthetic: bool


class Personal(Strict):
    """An array of which each site that trained it holds a part of its own, as under FedBN."""

    start: NonNegativeInt  # where it begins in its stage's flat vector
    steps: dict[Name, Id]  # the round in which each site made that part


class Ask(Strict):
    """One step. Answered by `Advertised` if it is masked, and else by `Contribution`."""

    run: Id
    position: str
    query: str
    fields: str  # the query as JSON, with digests for `inputs`
    inputs: tuple[Blob, ...]
    sites: Names
    mode: Literal["masked", "clear", "each"]
    scale: Scale | None = None
    follows: dict[Name, Id] = {}  # the last round of this training that each site is part of
    broadcast: Blob | None = None  # what the strategy sends with a round
    personal: dict[str, Personal] = {}  # by the digests of inputs
    receipts: dict[Name, Receipt] = {}

    @classmethod
    def of(cls, query: Query, **rest: Any) -> Self:
        inputs: dict[str, Blob] = {}
        fields = query.model_dump_json(context=inputs)
        return cls(query=query.name, fields=fields, inputs=tuple(inputs.values()), **rest)

    @property
    def step(self) -> str:
        """The scale is no part of it: a sum that is repeated in more bits is the same step."""
        return make_id(self.run, self.position, self.query, self.fields, self.sites, self.mode)


class Advertised(Strict):
    keys: PublicKeys
    survivors: Names  # the only set for which this step may be unmasked, if it was before


class Phase(Strict):
    """A later part of a masked sum, in the attempt for which the site advertised `key`."""

    run: Id
    key: str


class Share(Phase):
    """Answered by `Shares`, sealed for each other site."""

    keys: dict[Name, PublicKeys]


class Collect(Phase):
    """Answered by a masked `Contribution`."""

    sealed: dict[Name, str]


class Reveal(Phase):
    """Answered by `Shares`, in the clear."""

    survivors: Names


class Shares(Strict):
    shares: dict[Name, str]


class Contribution(Strict):
    words: tuple[Blob, ...]
    receipt: Receipt


class Close(Strict):
    """Ends a run. Answered by `Closed`."""

    run: Id


class Spent(Strict):
    epsilon: float
    epsilon_total: float
    delta: float
    covered_patients: NonNegativeInt
    uncovered_patients: NonNegativeInt


class Closed(Strict):
    spent: Spent | None


class Deliver(Strict):
    """The finished model and report. Answered by `Delivered`."""

    run: Id
    files: dict[DeliveredFile, Blob]


class Delivered(Strict):
    pass


class Refusal(Strict):
    reason: Reason
    epsilon_left: float | None = Field(default=None, ge=0)


Request = Open | Ask | Share | Collect | Reveal | Close | Deliver
Reply = Opened | Advertised | Shares | Contribution | Closed | Delivered | Refusal
