"""`site doctor` names each cause. Proxies, foreign certificates and clocks are in test_membership.py."""

import socket
from datetime import timedelta
from types import SimpleNamespace

import pytest

from tests.consortium.test_membership import link
from thyrofed import transport
from thyrofed_client.link import connection, doctor


@pytest.fixture(scope="module")
def name(hub):
    return hub.join("patient").name


@pytest.mark.parametrize(
    ("failure", "cause"), [(socket.gaierror(-2, "unknown"), "DNS"), (TimeoutError(), "firewall may block")]
)
def test_dns_and_a_blocked_port(hub, name, monkeypatch, failure, cause):
    def dial(*_, **__):
        raise failure

    monkeypatch.setattr(socket, "create_connection", dial)
    found = link(hub, name)["link"]
    assert (found.result, cause in found.detail) == ("failed", True)


@pytest.mark.parametrize(("version", "who"), [("0.0.1", "This site must"), ("99.0.0", "older thyrofed")])
def test_who_must_upgrade(hub, name, monkeypatch, version, who):
    monkeypatch.setattr(transport, "__version__", version)
    assert who in link(hub, name)["link"].detail


def test_a_certificate_that_is_not_being_renewed(hub, name, monkeypatch, caplog):
    assert link(hub, name)["TLS"].result == "ok"
    monkeypatch.setattr(connection, "WARN_AHEAD", timedelta(days=91))
    found = link(hub, name)["TLS"]
    assert (found.result, "expires in 89 days" in found.detail) == ("warning", True)
    assert caplog.text.count("expires in 89 days") == 1  # which is how `site start` says it


def test_a_disk_that_is_low_or_takes_nothing(tmp_path, monkeypatch):
    monkeypatch.setattr(doctor, "LOW_DISK_GB", 1e9)
    assert doctor.disk_finding("cache", tmp_path / "not yet made").result == "warning"
    (tmp_path / "file").touch()
    assert doctor.disk_finding("cache", tmp_path / "file" / "cache").result == "failed"


def test_a_missing_codec(monkeypatch):
    def decoder(syntax):
        return SimpleNamespace(is_available="2000" not in syntax.name)

    monkeypatch.setattr("pydicom.pixels.decoders.base.get_decoder", decoder)
    assert doctor.codec_finding().detail.startswith("Nothing decodes JPEG 2000")


def test_a_gpu_that_torch_cannot_use(monkeypatch):
    on_the_cpu = SimpleNamespace(device=SimpleNamespace(type="cpu"))
    monkeypatch.setattr("thyrofed.training.hardware.best_hardware", lambda: on_the_cpu)
    monkeypatch.setattr(doctor.shutil, "which", lambda _: "nvidia-smi")
    assert "There is an NVIDIA driver, but" in doctor.device_finding().detail
