"""Small projects with one line that ends in `# here`. A second file follows `# NAME.py`."""

import ast
import re
import textwrap

from stanch.treat.evidence.project import Project, Use

IMPORTS = "import copy, torch, numpy as np\n"


def project_of(workspace, text):
    main, *others = re.split(r"(?m)^# (\S+\.py)\n", textwrap.dedent(text))
    for name, source in zip(others[::2], others[1::2], strict=True):
        workspace.write(name, IMPORTS + source)
    return Project([str(workspace.write("train.py", IMPORTS + main))])


def marked(project):
    """Return the container on the marked line, and the value that is stored there."""
    code = project.files[0]
    [line] = [n for n, text in enumerate(code.text.splitlines(), 1) if text.endswith(b"# here")]
    match next(node for node in code.all(ast.stmt) if node.lineno == line):
        case ast.Expr(value=call):
            return Use(code, call.func.value), Use(code, call.args[0])
        case statement:
            return None, Use(code, statement.value)
