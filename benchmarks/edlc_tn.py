"""EDLC-TN on real ultrasound: TN5000 as three sites, DDTI with outlines alone, and TN3K held out.

python -m benchmarks.edlc_tn DATA OUT

DATA holds ultrasound/tn5000, ddti and tn3k, each with a cases.csv. The same command again resumes.
"""

from benchmarks.ptc_mas import measure

if __name__ == "__main__":
    measure(__doc__, "edlc-tn-tn5000.yaml", "ddti", "tn3k")
