"""The site's commands that talk to the coordinator: `join`, `start` and `doctor`."""

import json
from dataclasses import asdict
from pathlib import Path
from typing import Annotated

import typer

from thyrofed.commands.arguments import AsJson, SiteFile

app = typer.Typer()


@app.command()
def join(
    site_file: SiteFile,
    invitation_file: Annotated[Path, typer.Argument(metavar="FILE", help="The coordinator's invitation.")],
    replace: Annotated[
        bool, typer.Option("--replace", help="Leave another consortium for this one.")
    ] = False,
) -> None:
    """Join a consortium. The site's private keys are made here, and stay here."""
    from thyrofed.identity import fingerprint, identity_key, public_identity
    from thyrofed.invitation import read_invitation
    from thyrofed_client.link import membership
    from thyrofed_client.site import load_site

    site, invitation = load_site(site_file), read_invitation(invitation_file)
    membership.join(site.name, site.state, invitation, replace=replace)
    print(f"{site.name} has joined the consortium at {invitation.coordinator.address}.")
    print("Compare these fingerprints with the coordinator by telephone:")
    print(f"  consortium  {invitation.coordinator.fingerprint}")
    print(f"  this site   {fingerprint(public_identity(identity_key(site.state)))}")
    print(f"Back up {site.state}. Next: thyrofed site start {site_file}")


@app.command()
def start(site_file: SiteFile) -> None:
    """Dial the coordinator and work on approved studies, until Ctrl-C."""
    from thyrofed.service import service
    from thyrofed_client.link.membership import load_membership
    from thyrofed_client.site import load_site

    site = load_site(site_file)
    membership = load_membership(site.name, site.state)
    with service(site.lock, f"`site start` is already running for {site.name}."):
        from thyrofed_client.card import Cards
        from thyrofed_client.gate import Gate
        from thyrofed_client.link.process import serve
        from thyrofed_client.node import client_app

        gate = Gate(site, site_file=site_file)
        serve(membership, client_app(gate), Cards(gate))


@app.command()
def doctor(site_file: SiteFile, as_json: AsJson = False) -> None:
    """Test the link to the coordinator, the clock, the disks, the DICOM codecs and the GPU."""
    from thyrofed_client.link import doctor as checks
    from thyrofed_client.site import load_site

    site = load_site(site_file)
    findings = [
        *checks.link_findings(site.name, site.state, site.lock),
        checks.disk_finding("state", site.state),
        checks.disk_finding("cache", site.cache),
        checks.codec_finding(),
        checks.device_finding(),
    ]
    if as_json:
        print(json.dumps({"checks": [asdict(finding) for finding in findings]}, indent=2))
    else:
        for finding in findings:
            print(f"{finding.result:8} {finding.check:8} {finding.detail}")
    if any(finding.result == "failed" for finding in findings):
        raise typer.Exit(1)
