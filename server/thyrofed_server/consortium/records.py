"""What the server remembers across restarts: where its runs are, and each site's last card."""

import hashlib
from contextlib import suppress
from pathlib import Path

from thyrofed.card import Card
from thyrofed.files import write_atomically
from thyrofed.invitation import Format1
from thyrofed.settings import Strict, checked, read_yaml


class _Runs(Strict):
    format: Format1 = 1
    folders: tuple[Path, ...] = ()  # relative where they are in the consortium's, which can then be moved


class _Cards(Strict):
    format: Format1 = 1
    cards: dict[str, Card] = {}  # by identity key


def run_key(out: Path) -> str:
    """Names a run's folder in addresses and in the names of logs."""
    return hashlib.sha256(bytes(out)).hexdigest()[:12]


class Records:
    """Only the running server writes these."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder.resolve()
        runs, cards = self._folder / "runs.json", self._folder / "cards.json"
        self._runs = checked(_Runs, read_yaml(runs) if runs.exists() else {}, runs).folders
        self.cards = checked(_Cards, read_yaml(cards) if cards.exists() else {}, cards).cards

    @property
    def runs(self) -> list[Path]:
        return [self._folder / out for out in self._runs]

    def note_run(self, out: Path) -> None:
        if out not in self.runs:
            self._runs += (out.relative_to(self._folder) if out.is_relative_to(self._folder) else out,)
            self._save("runs.json", _Runs(folders=self._runs))

    def note_card(self, identity: str, card: Card) -> None:
        if self.cards.get(identity) != card:
            self.cards[identity] = card
            self._save("cards.json", _Cards(cards=self.cards))

    def _save(self, name: str, content: Strict) -> None:
        with suppress(OSError):  # no study should fail for the dashboard's sake
            write_atomically(self._folder / name, content.model_dump_json(indent=2))
