"""Stock Flower's deployment: a SuperLink and SuperNodes over TLS. They end with the namespace."""

import os
import socket
import subprocess
import time
from pathlib import Path

from job import FOLDER, JOB

PORT = 18000


def home(name):
    (FOLDER / name).mkdir()
    return os.environ | {"FLWR_HOME": str(FOLDER / name)}


def is_listening():
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", PORT)) == 0


if __name__ == "__main__":
    authority, credentials = JOB["authority"], JOB["credentials"]
    tls = ["--ssl-ca-certfile", authority, "--ssl-certfile", credentials, "--ssl-keyfile", credentials]
    options = ["--host", "127.0.0.1", "--port", str(PORT), "--disable-runtime-dependency-installation"]
    link = subprocess.Popen(["flower-superlink", *options, *tls], env=home("link"))
    while not is_listening():
        assert link.poll() is None
        time.sleep(0.2)
    for number in range(1, JOB["sites"] + 1):
        options = ["--superlink", f"127.0.0.1:{PORT}", "--host", "127.0.0.1", "--port", str(PORT + number)]
        subprocess.Popen(
            ["flower-supernode", *options, "--root-certificates", authority], env=home(str(number))
        )
    environment = home("user")
    (FOLDER / "user" / "config.toml").write_text(
        f'[superlink]\ndefault = "lab"\n\n[superlink.lab]\naddress = "127.0.0.1:{PORT}"\n'
        f'root-certificates = "{authority}"\n'
    )
    app = Path(__file__).with_name("flower_app")
    subprocess.run(["flwr", "run", app, "lab", "--stream"], env=environment, check=True)
