"""A made-up cohort with follow-up, and a study that has sealed it."""

from pathlib import Path

import numpy as np

from support.tables import READ, WRITE, write_table

SURVIVAL = ("--id", "patient", "--task", "survival", "--target", "days,died")
CLASSES = ("--id", "patient", "--target", "died", "--withhold", "days")


def patients(n=200, seed=0):
    generator = np.random.default_rng(seed)
    signal = generator.normal(size=n)
    event = 100 * generator.exponential(np.exp(-signal))
    end = generator.uniform(20, 300, n)
    return [
        {
            "patient": f"P{at + 1000 * seed}",
            "days": round(min(event[at], end[at])),
            "died": int(event[at] < end[at]),
            "guess": round(1 - np.exp(-np.exp(signal[at] + generator.normal(0, 0.5))), 4) * 0.98 + 0.01,
            "age": int(60 + 5 * signal[at] + generator.integers(-15, 15)),
            "sex": "FMM"[at % 3],
        }
        for at in range(n)
    ]


class Study:
    def __init__(self, bench, options, rows=None):
        self.bench = bench
        self.rows = rows or patients()
        bench("seal", write_table(bench.root / "cohort.csv", self.rows), *options)

    def column(self, name):
        return np.array([row[name] for row in self.rows])

    def plan(self, terms, name="p", code=0):
        Path(f"plans/{name}.md").write_text(f"---\n{terms}\n---\nWhy.\n")
        return self.bench("plan", "add", f"plans/{name}.md", code=code)

    def freeze(self, call, name="v1", *options):
        Path(f"{name}.py").write_text(READ + WRITE.format(id="patient", call=call))
        self.bench(
            "freeze", f"{name}.py", "--name", name, "--run", f"python -S {name}.py {{inputs}} {{output}}", *options
        )

    def look(self, terms, call):
        self.plan(terms)
        self.freeze(call)
        return self.bench.json("look")

    def rescore(self, terms, name="again"):
        self.plan(terms, name)
        return self.bench.json("rescore", "sealed:0", "--plan", name, "--reason", "Asked.")
