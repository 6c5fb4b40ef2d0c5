"""Which release: dated installs, releases side by side, and `benchlib bisect`."""

import re
import tempfile
from datetime import UTC, datetime

import pytest
import toy_index

import benchlib
from benchlib import comparing
from benchlib.commands import cli
from benchlib.errors import BenchError, UsageError
from benchlib.records import store
from benchlib.releases import search
from benchlib.releases.readings import Reading
from benchlib.runner import measure
from benchlib.runner.plan import Selection, plan
from benchlib.subjects import catalog, environments, index, locks


def locked(spec):
    subject = catalog.find(spec)
    return locks.locked_versions(subject, locks.lock_of(subject))


def test_a_release_gets_the_packages_of_its_own_day(toy):
    assert locked(f"{toy}@1.2.0") == {"toyloop": "1.2", "toycore": "1.0"}  # toyextra came later
    assert locked(f"{toy}@2.0") == {"toyloop": "2.0", "toycore": "2.0"}
    assert locked(f"{toy}@latest") == {"toyloop": "2.1", "toycore": "2.0", "toyextra": "1.0"}


def test_an_index_that_cannot_be_reached_leaves_no_package_out(toy, monkeypatch):
    index.releases(catalog.find(toy))
    with toy_index.serving([]) as gone:
        monkeypatch.setenv("UV_DEFAULT_INDEX", gone)
    monkeypatch.setenv("UV_HTTP_RETRIES", "0")
    with pytest.raises(BenchError) as raised:
        locked(f"{toy}@2.1")
    assert type(raised.value) is BenchError


@pytest.mark.parametrize(("hour", "day"), [(0, 2), (22, 2), (23, 3)])
def test_a_days_last_hour_counts_to_the_next(hour, day):
    release = index.Release("1", datetime(2025, 1, 1, hour, 30, tzinfo=UTC))
    assert locks.end_of_day(release) == datetime(2025, 1, day, tzinfo=UTC)


def test_the_main_line(toy):
    def line(first, last):
        subject = catalog.find(toy)
        ends = (index.release(subject, end) for end in (first, last))
        return " ".join(release.version for release in index.main_line(subject, *ends))

    assert line("1.2", "latest") == "1.2 1.3 1.4 2.0 2.1"
    assert line("1.4", "1.4.1") == "1.4 1.4.1"
    assert line("2.0b1", "2.1") == "2.0b1 2.0 2.1"
    with pytest.raises(UsageError, match=r"2\.0 must be a lower version than 1\.2"):
        line("2.0", "1.2")
    with pytest.raises(UsageError, match=r"toyloop has no release 7; its releases run from 1\.0 to 2\.1"):
        line("1.0", "7")


def test_an_earlier_adapter_drives_only_the_releases_below_it(rig):
    folder = rig()
    before = catalog.find(folder).digest("")
    for name in ("before-1.0.py", "before-1.10.py"):
        (folder / name).write_text("import current")
    specs = ["", "@latest", "@0.9", "@1.0b1", "@1.9", "@1.10.0"]
    chosen = [catalog.find(f"{folder}{spec}").code["adapter.py"].stem for spec in specs]
    assert chosen == ["adapter", "adapter", "before-1.0", "before-1.10", "before-1.10", "adapter"]
    assert catalog.find(f"{folder}@0.9").code["current.py"] == folder / "adapter.py"
    assert catalog.find(folder).digest("") == before


def test_a_newer_latest_keeps_the_older_beside_it(toy, toy_releases, tmp_path):
    def measure_latest():
        subject = catalog.find(f"{toy}@latest")
        trials = plan(subject, Selection(ending="length"))
        measure.complete(tmp_path, subject, environments.prepare(subject), lambda _: trials, measure.Pace(1))

    later = [release for release in toy_releases if release[0] != "toyextra" and release[2] > "05-01"]
    toy_releases[:] = [release for release in toy_releases if release not in later]
    measure_latest()
    older = store.record_file(tmp_path, "toy@latest").read_bytes()
    toy_releases += later
    measure_latest()

    trials = benchlib.load(tmp_path)
    cut = trials.query("ending == 'length'")
    assert sorted(zip(cut.subject, cut.version, cut.verdict, strict=True)) == [
        ("toy@1.4", "1.4", "ran-cut"),
        ("toy@latest", "2.1", "not-run"),
    ]
    assert [path.read_bytes() for path in tmp_path.glob("records/toy@1.4.*.jsonl")] == [older]
    base = trials.query("version == '1.4'").assign(subject="toy", role="product", parent=None)
    agree = comparing.compare(base, trials).groupby("subject_b").agrees.all()
    assert agree.to_dict() == {"toy@1.4": True, "toy@latest": False}


def test_bisect_finds_the_release_skips_the_broken_and_leaves_no_environment(
    toy, tmp_path, capsys, monkeypatch
):
    (temporary := tmp_path / "tmp").mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(temporary))
    command = ["bisect", str(toy), "--from", "1.0", "--to", "2.0", "--ending", "length"]
    assert cli.main([*command, "--out", str(tmp_path / "out")]) == 0
    said = capsys.readouterr().out
    assert "Changed at 2.0 (2025-06-01), after 1.4 (2025-05-01)." in said
    assert re.search(r"chat plain file in-string length +ran-cut +not-run, caller told", said)
    assert re.search(r"toycore +1\.0 +2\.0", said)
    assert (
        "1.0 (2025-01-02): skipped\n    the adapter cannot drive it: ImportError: cannot import name 'parse'"
        in said
    )
    assert "1.3 (2025-04-01): skipped\n    it could not be installed" in said
    assert "Only 1.1 (2025-02-01) to 2.0 (2025-06-01) was searched" in said
    assert not list(temporary.iterdir()) and not (tmp_path / "BENCHLIB_CACHE/environments").exists()
    assert set(benchlib.load(tmp_path / "out").version) == {"1.0", "1.1", "1.2", "1.4", "2.0"}

    # The same records answer another question with nothing installed.
    monkeypatch.setattr(environments, "temporary", None)
    command[3:6] = ["1.1", "--to", "1.4"]
    assert cli.main([*command, "--suite", "classic", "--out", str(tmp_path / "out")]) == 1
    assert "No cell that was compared differs" in capsys.readouterr().out


@pytest.mark.parametrize(
    ("results", "found", "most_read"),
    [
        ("aaaaaaaaaaabbbbb", [(10, 11)], 4),
        ("aabbbbcccc", [(1, 2), (5, 6)], 6),
        ("aaa..bbb", [(2, 5)], 5),
        ("a" + "." * 50 + "b", [(0, 51)], search.MAX_SKIPS),
    ],
)
def test_the_search(results, found, most_read):
    def read(place):
        return Reading(None, {} if results[place] == "." else {"cell": results[place]})

    readings = {place: read(place) for place in (0, len(results) - 1)}
    assert [change[1:] for change in search.narrow(["cell"], readings, read)] == found
    assert len(readings) - 2 <= most_read


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("langgraph@1.0.0", "without @VERSION"),
        ("langgraph --wire gemini", "unknown wire for langgraph"),
        ("langgraph --ending complete", "has no cell with --ending complete"),
    ],
)
def test_wrong_usage_is_one_line(arguments, cause, capsys):
    assert cli.main(["bisect", *arguments.split(), "--from", "1", "--to", "2"]) == 2
    (line,) = capsys.readouterr().err.splitlines()
    assert cause in line


@pytest.mark.field
@pytest.mark.parametrize(
    ("arguments", "release"),
    [
        ("ai-sdk --from 7.0.68 --to 7.0.71 --wire chat --ending length-repaired", "7.0.70"),
        ("strands-agents --from 1.54.0 --to 1.55.0 --wire responses --shape file-defaults", "1.55.0"),
        ("google-adk --from 1.24.1 --to 1.28.0 --wire chat --style stream-litellm --ending length", "1.27.1"),
    ],
)
def test_bisect_finds_the_public_fixes(arguments, release, tmp_path, capsys):
    assert cli.main(["bisect", *arguments.split(), "--out", str(tmp_path)]) == 0
    assert f"Changed at {release} " in capsys.readouterr().out


@pytest.mark.field
def test_an_old_release_gives_valid_trials():
    trials = benchlib.measure("pydantic-ai@1.0.16")
    assert len(trials) > 50 and "invalid" not in set(trials.verdict)
