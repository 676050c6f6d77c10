"""A run's training curves as TensorBoard's event files, made from what the run publishes."""

from importlib.util import find_spec
from pathlib import Path
from time import sleep

from thyrofed.errors import InputError
from thyrofed.service import is_running
from thyrofed_server.progress import PUBLISH_S, read_live
from thyrofed_server.results import load_results


def write_curves(run: Path, folder: Path) -> int:
    """Follows a run that is going on to its end. Returns the number of rounds written."""
    if not find_spec("tensorboard"):
        raise InputError("TensorBoard is not installed. Add it with: pip install tensorboard")
    finished = None if read_live(run) else load_results(run)  # as a site receives it, with no journal
    from torch.utils.tensorboard import SummaryWriter

    written: set[tuple[str, int]] = set()
    # From step 0, so that TensorBoard forgets what an earlier call wrote.
    with SummaryWriter(str(folder), purge_step=0) as writer:
        while True:
            going_on = not finished and is_running(run / "journal" / "lock")
            source = finished or read_live(run)
            for record in source.rounds if source else ():
                without = f" without {record.held_out}" if record.held_out else ""
                line = f"{record.stage}/{record.arm}{without}"
                if (line, record.round) not in written:
                    written.add((line, record.round))
                    figures = {
                        "loss": record.loss,
                        "validation": record.validation,
                        "sites": len(record.sites),
                    }
                    for figure, value in figures.items():
                        if value is not None:
                            writer.add_scalar(f"{figure}/{line}", value, record.round)
            writer.flush()
            if not going_on:
                return len(written)
            sleep(PUBLISH_S)
