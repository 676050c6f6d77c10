"""The consortium's folder."""

from dataclasses import dataclass
from pathlib import Path

from thyrofed.errors import InputError
from thyrofed.files import write_atomically
from thyrofed.invitation import Coordinator, Format1
from thyrofed.settings import Strict, checked, read_yaml
from thyrofed_server.consortium.authority import new_authority, server_credentials
from thyrofed_server.consortium.members import Members

_SETTINGS = "consortium.json"
_AUTHORITY_KEY = "authority.key"


class _Settings(Strict):
    format: Format1 = 1
    coordinator: Coordinator


@dataclass(frozen=True)
class Consortium:
    folder: Path
    coordinator: Coordinator
    members: Members

    @property
    def lock(self) -> Path:
        """Held by `server start`."""
        return self.folder / "server.lock"

    @property
    def local_access(self) -> Path:
        """Where the running server leaves its loopback port and the token for it."""
        return self.folder / "local.json"

    def renew_certificate(self) -> Path:
        path = self.folder / "server.pem"
        credentials = server_credentials(self.coordinator, (self.folder / _AUTHORITY_KEY).read_bytes())
        write_atomically(path, credentials, private=True)
        return path


def create_consortium(folder: Path, host: str, port: int) -> Consortium:
    if (folder / _SETTINGS).exists() or (folder / _AUTHORITY_KEY).exists():
        raise InputError(f"{folder} already holds a consortium. A new one would shut out its members.")
    if folder.is_file():
        raise InputError(f"{folder} is a file. Name a folder for the consortium.")
    key, certificate = new_authority()
    coordinator = checked(Coordinator, {"host": host, "port": port, "authority": certificate}, "server init")
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    write_atomically(folder / _AUTHORITY_KEY, key, private=True)
    write_atomically(folder / "ca.crt", certificate)
    write_atomically(folder / _SETTINGS, _Settings(coordinator=coordinator).model_dump_json(indent=2))
    return open_consortium(folder)


def open_consortium(folder: Path) -> Consortium:
    path = folder / _SETTINGS
    if not path.is_file():
        raise InputError(f"{folder} is not a consortium's folder. Make one with `thyrofed server init`.")
    settings = checked(_Settings, read_yaml(path), path)
    return Consortium(folder, settings.coordinator, Members(folder / "members.json"))
