"""The commented site file that `site init` writes."""

import json
import re
import textwrap
from collections.abc import Mapping
from pathlib import Path

from thyrofed.cases import Modality
from thyrofed.terminal import printable
from thyrofed_client.cohort.discovery import Proposal
from thyrofed_client.site import Policy

_MEANINGS = {
    "table": "the cases, one a row",
    "folder": "the images, at any depth; only ever read",
    "join": "patient or accession",
    "pattern": "* stands for any text within a name",
    "columns": "our name: your header",
    "min_patients": "no answer comes from fewer patients",
    "max_epsilon": "a number allows only private studies, up to this total",
    "delta": "for max_epsilon",
    "auto_approve": "true runs studies that nobody here has read",
}


def draft(name: str, proposals: Mapping[Modality, Proposal], folder: Path) -> str:
    """`folder` is where the site file will lie."""
    lines = [
        "# A thyrofed site. Relative paths start at this file. After a change, run `thyrofed site check`.",
        f"name: {_scalar(name)}",
        "",
        "# Keys, splits, privacy ledger and audit log. Back this folder up.",
        f"state: {_scalar(name + '.state')}",
        "# Decoded images, which can be deleted at any time. By default in this user's cache folder.",
        "# cache: fast-disk/cache",
    ]
    for modality, proposal in proposals.items():
        lines += ["", *(line for remark in proposal.remarks for line in _comment(remark)), f"{modality}:"]
        for key, value in proposal.settings.items():
            if isinstance(value, Path):
                value = (value.relative_to(folder) if value.is_relative_to(folder) else value).as_posix()
            if isinstance(value, str):
                lines.append(_setting(key, _scalar(value)))
            elif value:
                lines += [
                    _setting(key, ""),
                    *(f"    {ours}: {_scalar(theirs)}" for ours, theirs in value.items()),
                ]
        if proposal.unmapped_words:
            lines += ["  # Remove the #s, and write yes, no or null (not known) for each word.", "  # words:"]
            lines += [
                "  #   malignant:",
                *(f"  #     {_scalar(text)}: null" for text in proposal.unmapped_words),
            ]
    lines += ["", "# Patients or images to leave out.", "# exclude: [P0012, scans/0455.dcm]", "", "policy:"]
    lines += [_setting(key, json.dumps(value)) for key, value in Policy().model_dump().items()]
    return "\n".join(lines) + "\n"


def _setting(key: str, value: str) -> str:
    return f"{f'  {key}: {value}':<32}  # {_MEANINGS[key]}"


def _comment(text: str) -> list[str]:
    return textwrap.wrap(printable(text), 100, initial_indent="# ", subsequent_indent="# ")


def _scalar(text: str) -> str:
    bare = re.fullmatch(r"[\w./]([\w./ -]*[\w./])?", text) and text.lower() != "null"
    return text if bare else json.dumps(text, ensure_ascii=not text.isprintable())
