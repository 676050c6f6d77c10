"""`slide`: a slide's file to its heatmap, with the default U-Net of frozen-triage."""

import numpy as np

from benchmarks.frozen_triage import write_section
from benchmarks.table.bench import seconds_of, typical
from thyrofed.readers.slides.slide import open_slide
from thyrofed.readers.slides.specimen import look_over
from thyrofed.systems.frozen_triage.findings import LARGE
from thyrofed.systems.frozen_triage.heatmap import CELL_PX, heatmap_of
from thyrofed.systems.frozen_triage.segmenter import Segmenter
from thyrofed.systems.frozen_triage.settings import NETWORKS, Options


def measure(bench):
    path, repeats = bench.work / "slide.tiff", 2 if bench.quick else 3
    write_section(bench.public("slides/colon_tiles").parents[1], path, 2304 if bench.quick else 6144)
    options, found = Options(), []
    segment, tiling = Segmenter(options), LARGE[options.network]

    def ours():
        found.append(heatmap_of(look_over(open_slide(path)).specimen, segment, options.mpp, tiling))

    with bench.watching("heatmaps"):
        seconds = typical([seconds_of(ours) for _ in range(repeats)])
    if bench.profile:
        return
    np.save(bench.work / "weights.npy", segment.flat.read())
    job = {"slide": path, "weights": bench.work / "weights.npy", "network": NETWORKS[options.network]}
    job |= {"core_px": tiling.core_px, "halo_px": tiling.halo_px, "cell_px": CELL_PX, "repeats": repeats}
    _, notes, folder = bench.run_peer("monai_slide.py", job)
    heat, tissue = found[0].heat / 255, found[0].tissue
    agreement = np.corrcoef(heat[tissue], np.load(folder / "heat.npy")[tissue])[0, 1]
    print(f"Tissue: {tissue.mean():.0%}. On it, the two heatmaps correlate at {agreement:.3f}.")
    assert agreement > 0.9, "the two heatmaps differ"
    bench.report("slide", seconds, typical([note["seconds"] for note in notes]), "MONAI", "seconds")
