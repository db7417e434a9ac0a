"""One file that needs nothing else. A citation leads to its passage, under the source."""

from jinja2 import Environment, PackageLoader

from citewell.schemas.report import Report
from citewell_api.exports.layout import parts

_templates = Environment(loader=PackageLoader(__package__, "."), autoescape=True, trim_blocks=True)


def write(report: Report) -> bytes:
    page = _templates.get_template("report.html").render(report=report, parts=parts(report))
    return page.encode(errors="replace")
