"""The fixed list of reasons that a site can give. No other text about a failure leaves it."""

from enum import StrEnum, auto


class Reason(StrEnum):
    AWAITING_APPROVAL = auto()
    MISSING_INPUT = auto()
    RESTARTED = auto()
    DECLINED = auto()
    VERSION = auto()
    NO_DATA = auto()
    DATA = auto()
    NEEDS_PRIVACY = auto()
    BUDGET = auto()
    COHORT_CHANGED = auto()
    LEDGER = auto()
    UNKNOWN_RUN = auto()
    UNKNOWN_MODEL = auto()
    NOT_ALLOWED = auto()
    TOO_FEW = auto()
    UNBOUNDED = auto()
    OUT_OF_RANGE = auto()
    MASKING = auto()
    MALFORMED = auto()
    RESOURCES = auto()
    FAILED = auto()


# Each follows the site's name in a sentence.
WRONG_INPUT = {
    Reason.DECLINED: "has declined the study.",
    Reason.VERSION: "runs another version of thyrofed. All parties need the same one.",
    Reason.NO_DATA: "has no data of the kind that the study needs.",
    Reason.DATA: "has data that do not fit the study. `thyrofed site check --study` there names the cause.",
    Reason.NEEDS_PRIVACY: "has a privacy budget (max_epsilon), so the study needs `privacy: {epsilon: ...}`.",
    Reason.BUDGET: "refuses the study, which would overspend its privacy budget (max_epsilon).",
    Reason.COHORT_CHANGED: "has changed or removed cases since the run began. Start a new run.",
    Reason.UNKNOWN_MODEL: "helped to train the model, but has no record of which patients. Leave it out.",
    Reason.UNBOUNDED: "refuses a query whose sensitivity has no bound, as the study is private.",
}
OTHER = {
    Reason.AWAITING_APPROVAL: "has yet to approve the study.",
    Reason.MISSING_INPUT: "did not receive the model.",
    Reason.RESTARTED: "was restarted in the middle of a sum.",
    Reason.LEDGER: "has a privacy ledger that is missing, or older than its last release.",
    Reason.UNKNOWN_RUN: "has no record of this run or step. Start a new run.",
    Reason.NOT_ALLOWED: "refuses a request that the approved study does not cover.",
    Reason.TOO_FEW: "has fewer patients than its min_patients for a query.",
    Reason.OUT_OF_RANGE: "computed numbers that are not finite or far too large. Try a lower learning rate.",
    Reason.MASKING: "refuses a masked sum, because keys were altered or too few sites were left.",
    Reason.MALFORMED: "could not read a request.",
    Reason.RESOURCES: "ran out of memory or disk, or could not read a file. Its log says which. Then resume.",
    Reason.FAILED: "failed to answer. Its own log has the details.",
}
SENTENCES = WRONG_INPUT | OTHER


class Refused(Exception):
    """Raised at a site, to answer with a reason."""

    def __init__(self, reason: Reason, epsilon_left: float | None = None) -> None:
        super().__init__(SENTENCES[reason])
        self.reason, self.epsilon_left = reason, epsilon_left
