"""`ct-read`: a DICOM series to a volume in Hounsfield units, as exported and in two lossless compressions."""

import tarfile
import zlib
from functools import partial

import gdcm
import numpy as np

from benchmarks.table.bench import seconds_of, typical
from thyrofed.readers.ct import read_volume

SYNTAXES = {
    "JPEG lossless": gdcm.TransferSyntax.JPEGLosslessProcess14_1,
    "JPEG 2000": gdcm.TransferSyntax.JPEG2000Lossless,
}


def compress(source, target, syntax):
    reader, change, writer = gdcm.ImageReader(), gdcm.ImageChangeTransferSyntax(), gdcm.ImageWriter()
    reader.SetFileName(str(source))
    assert reader.Read()
    change.SetTransferSyntax(gdcm.TransferSyntax(syntax))
    change.SetInput(reader.GetImage())
    assert change.Change()
    writer.SetFileName(str(target))
    writer.SetFile(reader.GetFile())
    writer.SetImage(change.GetOutput())
    assert writer.Write()


def measure(bench):
    with tarfile.open(bench.public("ct/philips_chest_a.tar.xz")) as archive:
        archive.extractall(bench.work / "raw", filter="data")
    files = sorted(path for path in (bench.work / "raw").rglob("*") if path.is_file())
    for path in files[12:] if bench.quick else ():
        files.remove(path)
        path.unlink()
    folders = {"raw": files[0].parent} | {kind: bench.work / kind for kind in SYNTAXES}
    for kind, syntax in SYNTAXES.items():
        folders[kind].mkdir()
        for path in files:
            compress(path, folders[kind] / path.name, syntax)
    repeats, ours = 2 if bench.quick else 4, {}
    for kind, folder in folders.items():
        checksum = zlib.crc32(np.ascontiguousarray(read_volume(folder).hu))
        with bench.watching(kind):
            ours[kind] = typical([seconds_of(partial(read_volume, folder)) for _ in range(repeats)]), checksum
    if bench.profile:
        return
    _, notes, _ = bench.run_peer("simpleitk_read.py", {"folders": folders, "repeats": repeats})
    for kind, (seconds, checksum) in ours.items():
        theirs = [note for note in notes if note["kind"] == kind]
        assert theirs[0]["checksum"] == checksum, "the two volumes differ"
        unit = f"seconds, {len(files)} slices, {kind}"
        bench.report("ct-read", seconds, typical([note["seconds"] for note in theirs]), "SimpleITK", unit)
