"""A verification as JUnit XML. A failure that does not decide the exit code is skipped."""

from pathlib import Path
from xml.etree.ElementTree import Element, SubElement, indent, tostring

from ..files import replace_file
from ..scenarios.rows import case_label, printable
from .verification import Verification


def write_junit(result: Verification, path: str | Path) -> None:
    suites = Element("testsuites")
    suite = SubElement(suites, "testsuite", name=printable(result.candidate))
    for row in result.rows:
        test = SubElement(suite, "testcase", classname=row["scenario"], name=case_label(row))
        if row["verdict"] != "pass":
            tag = "failure" if result.is_failure(row) else "error" if result.is_unknown(row) else "skipped"
            SubElement(test, tag, type=row["change"], message=row["detail"]).text = row["detail"]
    if search := result.search:
        test = SubElement(suite, "testcase", classname="search", name=f"{search.examples} generated scenarios")
        if search.counterexample:
            code = "\n".join(map(printable, search.counterexample.split("\n")))
            SubElement(test, "failure", message="a generated scenario fails").text = code
        elif search.error:
            SubElement(test, "error", message=printable(search.error))
    counted = {"tests": "testcase", "failures": "*/failure", "errors": "*/error", "skipped": "*/skipped"}
    suite.attrib.update({name: str(len(suite.findall(pattern))) for name, pattern in counted.items()})
    indent(suites)
    replace_file(path, f'<?xml version="1.0" encoding="utf-8"?>\n{tostring(suites, encoding="unicode")}\n')
