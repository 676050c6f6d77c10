"""`site doctor`: what stands between a site and its work."""

import shutil
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from thyrofed import __version__
from thyrofed.errors import ThyrofedError
from thyrofed.service import is_running
from thyrofed_client.link.connection import Connection
from thyrofed_client.link.fleet import Fleet
from thyrofed_client.link.membership import load_membership

LOW_DISK_GB = 2
SKEW_S = 30


@dataclass(frozen=True)
class Finding:
    check: str
    result: Literal["ok", "warning", "failed"]
    detail: str


def link_findings(name: str, state: Path, lock: Path) -> Iterator[Finding]:
    try:
        membership = load_membership(name, state)
        with Connection(membership.coordinator) as connection:
            fleet = Fleet(connection, membership.key)
            fleet.activate()
            if not is_running(lock):
                fleet.deactivate()
    except ThyrofedError as error:
        yield Finding("link", "failed", str(error))
        return
    route = f"through the proxy {connection.proxy}" if connection.proxy else "directly"
    yield Finding("link", "ok", f"{connection.address} answers {route}, and accepts this site's key.")
    yield Finding("version", "ok", f"{__version__} here, {connection.version} at the coordinator.")
    if connection.warning:
        yield Finding("TLS", "warning", connection.warning)
    else:
        yield Finding(
            "TLS", "ok", f"The coordinator's certificate is valid until {connection.expires:%Y-%m-%d}."
        )
    behind_s = connection.clock_offset.total_seconds()
    if abs(behind_s) < SKEW_S:
        yield Finding("clock", "ok", "It agrees with the coordinator's.")
    else:
        skew = f"{abs(behind_s):.0f} s {'behind' if behind_s > 0 else 'ahead of'} the coordinator's"
        yield Finding("clock", "warning", f"It is {skew}. The link copes, but the audit log's times are off.")


def disk_finding(check: str, folder: Path) -> Finding:
    existing = next(path for path in (folder.resolve(), *folder.resolve().parents) if path.exists())
    free_gb = shutil.disk_usage(existing).free / 1e9
    try:
        with tempfile.TemporaryFile(dir=existing, buffering=0) as probe:
            probe.write(bytes(2**16))
    except OSError as error:
        return Finding(check, "failed", f"Nothing can be written in {existing}: {error.strerror}.")
    if free_gb < LOW_DISK_GB:
        return Finding(check, "warning", f"Only {free_gb:.1f} GB is free for {folder}.")
    return Finding(check, "ok", f"{free_gb:.1f} GB is free for {folder}.")


def codec_finding() -> Finding:
    from pydicom import uid
    from pydicom.pixels.decoders.base import get_decoder

    needed = (uid.JPEGBaseline8Bit, uid.JPEGLosslessSV1, uid.JPEGLSLossless, uid.JPEG2000, uid.RLELossless)
    if missing := [syntax.name for syntax in needed if not get_decoder(syntax).is_available]:
        return Finding("codecs", "failed", f"Nothing decodes {'; '.join(missing)}. Reinstall thyrofed.")
    return Finding("codecs", "ok", "JPEG, lossless JPEG, JPEG-LS, JPEG 2000 and RLE can be decoded.")


def device_finding() -> Finding:
    import torch

    from thyrofed.training.hardware import best_hardware

    device = best_hardware().device
    if device.type != "cpu":
        name = torch.cuda.get_device_name(device) if device.type == "cuda" else "Apple's GPU"
        return Finding("device", "ok", f"Training uses {name}.")
    if shutil.which("nvidia-smi"):
        cause = "does not work with its driver" if torch.version.cuda else "was built without CUDA"
        return Finding("device", "warning", f"There is an NVIDIA driver, but this torch {cause}.")
    return Finding("device", "ok", "There is no GPU, so training uses the CPU.")
