"""report.html: a run's documents and notebooks, every trial, and all that they link to, in one offline file."""

import base64
import posixpath
import re
from collections.abc import Mapping, Sequence
from html import escape, unescape
from pathlib import Path
from urllib.parse import unquote

import nbformat
from jinja2 import Environment, FileSystemLoader
from markdown_it import MarkdownIt
from mdit_py_plugins.anchors import anchors_plugin
from nbconvert import HTMLExporter

from benchlib.paths import project_file
from benchlib.report.documents import PRODUCTS, TEMPLATES
from benchlib.report.draw import LOOKS

NAME = "report.html"

_LOCAL_LINK = re.compile(r'<a href="(?![a-z]+:)([^"#]*)#?([^"]*)">(.*?)</a>', re.DOTALL)
_LOCAL_IMAGE = re.compile(r'<img src="(?![a-z]+:)([^"]+\.png)"([^>]*)>')
_MARKDOWN = MarkdownIt("commonmark", {"html": False}).enable("table").use(anchors_plugin, max_level=3)


def render(packed_trials: str, documents: Mapping[str, str], out: Path, notebooks: Sequence[str]) -> str:
    """A link leads to the run's own file of that name, or else to the project's."""

    def find(name: str) -> Path:
        return out / name if name in notebooks or name.startswith("figures/") else project_file(name)

    def linked(match: re.Match[str]) -> str:
        target = _resolved(name, match[1])
        if target not in documents and not find(target).is_file():
            return match[3]
        wanted.append(target)
        return f'<a href="#{escape(address(target, unescape(match[2])))}">{match[3]}</a>'

    def embedded(match: re.Match[str]) -> str:
        path = find(_resolved(name, match[1]))
        data = base64.b64encode(path.read_bytes()).decode() if path.is_file() else ""
        return f'<img src="data:image/png;base64,{data}"{match[2]}>' if data else ""

    views, wanted = dict[str, str](), [*documents, *notebooks]
    for name in wanted:
        if address(name) not in views:
            html = _html(name, documents[name] if name in documents else find(name).read_text("utf-8"))
            views[address(name)] = _LOCAL_IMAGE.sub(embedded, _LOCAL_LINK.sub(linked, html))
    template = Environment(loader=FileSystemLoader(TEMPLATES), autoescape=True).get_template("report.html.j2")
    listing = {address(name): Path(name).stem for name in notebooks}
    return template.render(views=views, notebooks=listing, trials=packed_trials, looks=LOOKS)


def leading_here(text: str) -> str:
    """A run's folder has no manual, so its documents link to the page's copy."""
    return re.sub(
        r"\]\((docs/[\w-]+\.md)#?([\w-]*)\)", lambda link: f"]({NAME}#{address(link[1], link[2])})", text
    )


def address(name: str, fragment: str = "") -> str:
    """A product's is its bare name."""
    if name == PRODUCTS and fragment:
        return unquote(fragment)
    return re.sub(r"[/.+]", "-", re.sub(r"\.(md|ipynb)$", "", name)) + f"-{fragment}" * bool(fragment)


def _resolved(source: str, link: str) -> str:
    """Within the project, whatever a note may link to."""
    path = posixpath.join("/", posixpath.dirname(source), unquote(unescape(link))) if link else f"/{source}"
    return posixpath.normpath(path).lstrip("/")


def _html(name: str, text: str) -> str:
    if name.endswith(".md"):
        html = _MARKDOWN.render(re.sub(r"<!--[\w -]+-->", "", text))
    elif name.endswith(".ipynb"):
        html = _notebook_html(text)
    else:
        return f"<h1>{escape(name)}</h1>\n<pre>{escape(text)}</pre>"
    html = re.sub(r'(<h\d id=")([^"]*)', lambda found: found[1] + address(name, found[2]), html)
    return re.sub(
        r"<table.*?</table>|<img [^>]*>", r'<span class="scroll">\g<0></span>', html, flags=re.DOTALL
    )


def _notebook_html(text: str) -> str:
    hidden = ("input", "input_prompt", "output_prompt", "anchor_links")
    exporter = HTMLExporter(template_name="basic", **{f"exclude_{part}": True for part in hidden})  # type: ignore[no-untyped-call]
    notebook = nbformat.reads(text, 4)  # type: ignore[no-untyped-call]
    for cell in notebook.cells:
        cell.metadata.setdefault("alt", "A figure, which the text above it describes")
    html = exporter.from_notebook_node(notebook)[0]
    return re.sub(r' id="cell-id=[^"]*"', "", html)
