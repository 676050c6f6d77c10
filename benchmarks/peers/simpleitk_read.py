"""A DICOM series to a volume, as in SimpleITK's "DICOM Series Reader" example."""

import time
import zlib

import numpy as np
import SimpleITK as sitk
from job import JOB, note

for kind, folder in JOB["folders"].items():
    for _ in range(JOB["repeats"]):
        began = time.perf_counter()
        reader = sitk.ImageSeriesReader()
        reader.SetFileNames(reader.GetGDCMSeriesFileNames(folder))
        image = reader.Execute()
        seconds = time.perf_counter() - began
        note(
            kind=kind,
            seconds=seconds,
            checksum=zlib.crc32(sitk.GetArrayViewFromImage(image).astype(np.int16)),
        )
