"""What cutoffGuard costs on a whole call in JavaScript: `python benchmarks/guard_js.py`.

The method and tables are guard.py's; guard_timing.mjs does the timing. In memory a whole run takes only a few
milliseconds, so for scale the row `invoke-empty` has a middleware that does nothing in place of the guard.
"""

from pathlib import Path

from guard import CLASSIC, WHOLE_RUNS, main

if __name__ == "__main__":
    runs = [run for run in WHOLE_RUNS if "async" not in run[0]]  # every JavaScript style is asynchronous
    runs.append(("invoke-empty", CLASSIC, 300))
    main("langchain-js", Path(__file__).with_name("guard_timing.mjs"), runs)
