"""The site's commands for oversight: `approve`, `status`, `audit`, `backup` and `restore`."""

import json
from contextlib import closing
from dataclasses import replace
from pathlib import Path
from typing import Annotated

import typer

from thyrofed.commands.arguments import AsJson, Overrides, SiteFile
from thyrofed.errors import InputError, ThyrofedError

app = typer.Typer()


@app.command()
def approve(
    site_file: SiteFile,
    study_file: Annotated[Path | None, typer.Argument(metavar="[STUDY.yaml]")] = None,
    yes: Annotated[bool, typer.Option("--yes", help="Do not ask.")] = False,
    decline: Annotated[
        bool, typer.Option("--decline", help="Decline instead, which also stops its runs.")
    ] = False,
    overrides: Overrides = None,
) -> None:
    """Go through the studies that wait for this site, or decide on one study ahead."""
    from thyrofed.study import load_study
    from thyrofed_client.approvals import Approvals, Proposal
    from thyrofed_client.audit import AuditLog
    from thyrofed_client.consent import describe
    from thyrofed_client.database import Database
    from thyrofed_client.site import load_site

    site = load_site(site_file)
    with closing(Database(site.state)) as database:
        approvals = Approvals(database, AuditLog(database))
        if study_file:
            study = load_study(study_file, overrides or ())
            if study.privacy is None and site.policy.max_epsilon is not None and not decline:
                raise InputError(f"{site.name} has a max_epsilon, so it takes no study without `privacy`.")
            proposals = [approvals.find(study) or Proposal(study, {}, "waiting")]
        else:
            shown = ("waiting", "approved") if decline and not yes else ("waiting",)
            proposals = [proposal for proposal in approvals.proposals() if proposal.decision in shown]
        if not proposals:
            print("No study is waiting.")
        for proposal in proposals:
            print(describe(proposal, site, approvals))
            if yes or typer.confirm("Decline this study?" if decline else "Approve this study?"):
                approvals.decide(
                    replace(proposal, decision="declined" if decline else "approved"), by="staff"
                )
                print(f"{'Declined' if decline else 'Approved'} '{proposal.study.name}'.")
            else:
                print("Nothing changed.")


@app.command()
def status(site_file: SiteFile, as_json: AsJson = False) -> None:
    """Show the site's key, privacy budget and studies."""
    from thyrofed_client.site import load_site
    from thyrofed_client.status import status_of

    facts = status_of(load_site(site_file))
    print(facts.model_dump_json(indent=2) if as_json else facts.in_words())


@app.command()
def audit(
    site_file: SiteFile,
    verify: Annotated[bool, typer.Option("--verify", help="Only verify; list nothing.")] = False,
    export: Annotated[Path | None, typer.Option(metavar="FILE.csv", help="Write every entry.")] = None,
    last: Annotated[int, typer.Option(min=1, help="How many entries to list.")] = 40,
    as_json: AsJson = False,
) -> None:
    """Verify the audit log, and list or export it. Exit status 1 if it was edited or shortened."""
    from thyrofed.spreadsheet import write_csv
    from thyrofed_client.audit import AuditLog
    from thyrofed_client.database import Database
    from thyrofed_client.site import load_site

    with closing(Database(load_site(site_file).state)) as database:
        entries = list(AuditLog(database).entries())
    if export:
        write_csv(
            export,
            ({k: json.dumps(v) if isinstance(v, dict | list) else v for k, v in e.items()} for e in entries),
        )
    if as_json:
        print(
            json.dumps(
                {"verified": True, "count": len(entries), "entries": [] if verify else entries}, indent=2
            )
        )
        return
    for entry in () if verify or export else entries[-last:]:
        what = " ".join(entry[key] for key in ("study", "query", "what") if key in entry)
        sizes = "".join(f", {entry[key]:,} {key}" for key in ("patients", "bytes") if key in entry)
        print(f"{entry['number']:>6}  {entry['time']}  {entry['event']:<8}  {what}{sizes}")
    print(f"The audit log verifies. Entries: {len(entries):,}.")


@app.command()
def backup(site_file: SiteFile, out: Annotated[Path, typer.Argument(metavar="FILE.zip")]) -> None:
    """Write the site's keys, splits, ledger, audit log and results to one file. The site can keep running."""
    from thyrofed_client.backup import back_up
    from thyrofed_client.site import load_site

    back_up(load_site(site_file), out)
    print(f"Wrote {out}. It holds private keys and patients' ids: keep it on encrypted storage.")


@app.command()
def restore(site_file: SiteFile, file: Annotated[Path, typer.Argument(metavar="FILE.zip")]) -> None:
    """Put a backup back. It deletes nothing, and never replaces a newer ledger or audit log."""
    from thyrofed.invitation import minute
    from thyrofed.service import is_running
    from thyrofed_client import backup as backups
    from thyrofed_client.site import load_site

    site = load_site(site_file)
    if site.state.exists() and is_running(site.lock):
        raise InputError(f"`site start` is running for {site.name}. Stop it first.")
    done = backups.restore(site, file)
    print(f"Restored {len(done.files)} files from the backup of {minute(done.made)}.")
    if done.set_aside:
        print(f"The files that were in the way are in {done.set_aside}.")
    if done.kept_newer:
        print("The site has records that are newer than the backup, and they are kept.")
    if "ledger.sqlite" in done.files:
        print("Approvals are as they were then. Decline again any study that you have declined since.")
    if done.ledger_is_behind:
        raise ThyrofedError(
            "The ledger is older than the audit log, so the site refuses private studies, and all studies if "
            "it has taken part in a private one. Restore a newer backup, if there is one."
        )
