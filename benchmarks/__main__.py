"""Prints the rows of the named benchmarks, or of all, as a Markdown table."""

import sys

from benchmarks import (
    accuracy,
    continual,
    gate,
    memory,
    overhead,
    partial,
    runtimes,
    scale,
    scenarios,
    speed,
    steps,
    verdicts,
)

BENCHMARKS = {
    rows.__name__: rows
    for rows in (
        *(accuracy.presets, accuracy.race),
        *(speed.steps, speed.preprocessing, speed.masks),
        *(overhead.framework, overhead.commands, memory.memory, scale.scale, runtimes.runtimes),
        *(scale.disk, scenarios.networks, verdicts.verdicts, gate.gate, partial.partial),
        *(scenarios.estimates, scenarios.whole_runs, steps.method_steps, continual.continual),
    )
}

if unknown := set(sys.argv[1:]) - set(BENCHMARKS):
    sys.exit(f"No benchmark is called {min(unknown)}. Choose from: {', '.join(BENCHMARKS)}.")
print("| Measure | Measured |\n|---|---|")
for name in sys.argv[1:] or BENCHMARKS:
    for row in BENCHMARKS[name]():
        print(f"| {' | '.join(row)} |", flush=True)
