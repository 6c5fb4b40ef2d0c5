"""Do warm workers change verdicts? Re-runs a seeded sample of the published warm trials, each in a fresh process.

python benchmarks/cross_check.py [TRIALS_PER_LIBRARY]
"""

import sys

import benchlib
from benchlib.records import verdicts
from benchlib.records.format import Planned
from benchlib.report.annotate import annotated
from benchlib.runner import measure
from benchlib.runner.job import cores
from benchlib.subjects import catalog, environments

SEED = 2027


def main(per_library: int = 13) -> int:
    published = annotated(benchlib.load()).query("stock and role != 'release'")
    published = published.query("isolation == 'warm' and verdict != 'unsupported'")
    checked = differing = 0
    for name, rows in published.groupby("subject"):
        # Sweeps would swamp the sample, and it is the broken connections that share a worker.
        rows = rows[(rows["suite"] != "sweep") | (rows["offset"] % 40 == 0)]
        sample = rows.sample(per_library, random_state=SEED)
        subject = catalog.find(name)
        environment = environments.prepare(subject)
        if set(rows["digest"]) != {environment.digest}:
            sys.exit(f"{name} has changed since it was published")
        trials = [
            Planned(**{field: getattr(record, field) for field in Planned.__struct_fields__})
            for record in sample["record"]
        ]
        fresh = {
            record.key: record
            for record in measure.run(subject, environment, trials, measure.Pace(cores() + 1, "fresh"))
        }
        controls = list(rows.query("ending == 'complete'")["record"])
        for warm in sample["record"]:
            before, after = (verdicts.judge([record, *controls])[0] for record in (warm, fresh[warm.key]))
            checked += 1
            if before != after:
                differing += 1
                print(f"{name} {warm.wire} {warm.style} {warm.case}: warm {before}, fresh {after}")
    print(f"{checked - differing} of {checked} trials agree, on {published['subject'].nunique()} libraries")
    return int(differing > 0)


if __name__ == "__main__":
    sys.exit(main(*map(int, sys.argv[1:])))
