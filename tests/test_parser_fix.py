"""The patch to langchain-core, stock against fixed."""

import json

import pytest

import benchlib
from benchlib.subjects import catalog, environments, installers

STOCK, FIXED = "langgraph", "langgraph+parser-fix"
WHOLE, REPAIRED = {"content": "one\ntwo"}, {"content": "one tw"}

ADAPTER = """
import json
from reproduce import messages

def run(trial):
    return json.dumps({
        name: [[call["args"] for call in m.tool_calls], [bool(call["error"]) for call in m.invalid_tool_calls]]
        for name, m in messages().items()
    })
"""


@pytest.fixture(scope="module")
def reproduced(tmp_path_factory):
    """By subject and case: the valid calls' arguments, and whether each invalid call has an error."""
    fix, results = catalog.find(FIXED), {}
    for name in (FIXED, STOCK):
        folder = tmp_path_factory.mktemp("reproduce")
        (folder / "adapter.py").write_text(ADAPTER)
        for file in ("reproduce.py", fix.manifest.patch):
            (folder / file).write_bytes((fix.folder / file).read_bytes())
        (folder / "manifest.toml").write_text(
            f'base = "{name}"\ninclude = ["reproduce.py"]\nnotes = {{ title = "Reproduction" }}'
        )
        (record,) = benchlib.measure(folder, wire="chat", style="invoke", ending="complete").record
        results[name] = json.loads(record.caller.answer)
    return results


@pytest.mark.parametrize(
    ("case", "stock", "fixed"),
    [
        ("whole, with a raw newline", [[WHOLE], []], [[WHOLE], []]),
        ("cut, from summed chunks", [[REPAIRED], []], [[], [True]]),
        ("cut, from invoke()", [[REPAIRED], []], [[], [True]]),
        ("one whole and one cut", [[WHOLE, REPAIRED], []], [[WHOLE], [True]]),
        ("still arriving", [[REPAIRED], []], [[REPAIRED], []]),
    ],
)
def test_edge_cases(reproduced, case, stock, fixed):
    assert reproduced[STOCK][case] == stock
    assert reproduced[FIXED][case] == fixed


def test_every_classic_cell_that_ran_cut_is_not_run():
    before, after = (
        benchlib.measure(name, streamed=True, jobs=1).set_index(["wire", "ending"]).verdict.astype(str)
        for name in (STOCK, FIXED)
    )
    assert (before == "ran-cut").sum() == 4
    assert after.to_dict() == before.replace("ran-cut", "not-run").to_dict()


def test_the_patch_reaches_only_its_own_copy():
    def parser_file(name):
        subject = catalog.find(name)
        packages = installers.packages_folder(subject, environments.prepare(subject).folder)
        return packages / "langchain_core/messages/ai.py"

    fixed, stock = parser_file(FIXED), parser_file(STOCK)
    assert "parse = json.loads" in fixed.read_text()
    assert "parse = json.loads" not in stock.read_text()
    assert fixed.stat().st_nlink == 1
