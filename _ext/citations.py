"""Link each plain citation, such as "Gelman and Hill (2007)", to its entry in the bibliography."""

import re

from docutils import nodes
from pybtex.database import Entry
from pybtex.richtext import Text
from sphinx.application import Sphinx
from sphinx.util.nodes import make_refnode

from mentions import link


def _pattern(entry: Entry) -> str:
    """The ways to cite a work: by all its authors or "et al.", with or without parentheses."""
    surnames = [
        re.escape(str(Text.from_latex(" ".join(person.prelast_names + person.last_names))))
        for person in entry.persons.get("author") or entry.persons["editor"]
    ]
    authors = surnames[0]
    if len(surnames) > 1:
        authors = f"{', '.join(surnames[:-1])},? and {surnames[-1]}"
    if len(surnames) > 2:
        authors += rf"|{surnames[0]} et al\."
    year = entry.fields["year"]
    pattern = rf"\b(?:{authors})(?:'s)?(?: \({year}\)| \({year}\b|, {year}\b)"
    return pattern.replace("\\ ", " ").replace(" ", r"\s+").replace("'", "['’]")


def _link_citations(app: Sphinx, doctree: nodes.document, docname: str) -> None:
    years = set(re.findall(r"\d{4}", doctree.astext()))
    works = [x for x in app.env.domaindata["cite"]["citations"] if x.entry.fields["year"] in years]
    if not works:
        return

    def to_entry(mention: re.Match[str]) -> nodes.Node:
        work = works[(mention.lastindex or 0) - 1]
        home = work.bibliography_key.docname
        return make_refnode(app.builder, docname, home, work.citation_id, nodes.Text(mention[0]))

    link(doctree, re.compile("|".join(f"({_pattern(work.entry)})" for work in works)), to_entry)


def setup(app: Sphinx) -> None:
    app.connect("doctree-resolved", _link_citations)
