# For the slides that benchmarks/frozen_triage.py assembles from tiles of colon. They are not thyroid.
name: assembled-colon
system: frozen-triage
preset: fast
held_out: west
seed: 0
