"""How far each site's ledger had come when it last answered.

A site cannot tell by itself that its whole state folder was put back from an older backup. The coordinator
can, and reminds it with every query.
"""

from collections.abc import Mapping
from pathlib import Path

from filelock import FileLock

from thyrofed.files import write_atomically
from thyrofed.invitation import Format1
from thyrofed.protocol import Receipt
from thyrofed.settings import Strict, checked, read_yaml


class _File(Strict):
    format: Format1 = 1
    receipts: dict[str, Receipt] = {}  # by identity key


class Receipts:
    """With no path, as in a simulation, nothing is remembered."""

    def __init__(self, path: Path | None, identities: Mapping[str, str]) -> None:
        self._path, self._identities = path, identities
        stored = self._read()
        self.by_site = {name: stored[key] for name, key in identities.items() if key in stored}

    def note(self, name: str, receipt: Receipt) -> None:
        if self._path and self.by_site.get(name) != receipt:
            with FileLock(self._path.with_suffix(".lock")):
                stored = self._read()
                known = stored.get(self._identities[name], receipt)
                highest = Receipt(
                    runs=max(known.runs, receipt.runs), charges=max(known.charges, receipt.charges)
                )
                stored[self._identities[name]] = self.by_site[name] = highest
                write_atomically(self._path, _File(receipts=stored).model_dump_json(indent=2))

    def _read(self) -> dict[str, Receipt]:
        if not (self._path and self._path.exists()):
            return {}
        return checked(_File, read_yaml(self._path), self._path).receipts
