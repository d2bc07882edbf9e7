"""Every kind of fault that is looked for. It imports without a working SDK."""

from . import documented, known, reported

BUGS = {bug.name: bug for bug in (*reported.BUGS, *known.BUGS, *documented.BUGS)}
