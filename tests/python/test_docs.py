import inspect
import re
from pathlib import Path

import jedi
import pytest

import tilewright as tw
import tilewright.language as T
from support import python, write

ROOT = Path(__file__).resolve().parents[2]
PAGES = [*ROOT.glob("README.md"), *sorted(ROOT.glob("docs/*.md"))]
EXPORTS = {name: value for name, value in vars(T).items() if not name.startswith("_")}
FUNCTIONS = {name: value for name, value in EXPORTS.items() if inspect.isfunction(value)}


def read(page):
    return (ROOT / page).read_text(encoding="utf-8")


def programs():
    for page in PAGES:
        blocks = re.findall(r"^```python\n(.*?)^```$", read(page), re.MULTILINE | re.DOTALL)
        for number, source in enumerate(blocks, 1):
            yield pytest.param(source, id=f"{page.name}-{number}")


def entries():
    """The names in the first column of the language's tables, each with any parameter list."""
    cells = re.findall(r"^\| (`T\..*?) \|", read("docs/language.md"), re.MULTILINE)
    return re.findall(r"`T\.(\w+)(\(.*?\))?`", " ".join(cells))


def unannotated(function):
    parameters = inspect.signature(function).parameters.values()
    bare = [parameter.replace(annotation=parameter.empty) for parameter in parameters]
    return str(inspect.Signature(bare)).replace("'", '"')


def editor(line):
    """What an editor knows, without running anything, at the end of this line."""
    project = jedi.Project(Path(tw.__file__).parents[1])
    source = f"import tilewright.language as T\n{line}"
    return jedi.Script(source, project=project, environment=jedi.InterpreterEnvironment())


def test_the_language_page_names_exactly_what_is_exported():
    assert set(re.findall(r"\bT\.(\w+)", read("docs/language.md"))) == set(EXPORTS)


def test_every_function_has_an_entry_with_its_true_signature():
    documented = {(EXPORTS[name], signature) for name, signature in entries() if signature}
    for name, function in FUNCTIONS.items():
        assert (function, unannotated(function)) in documented, name


def test_every_function_has_a_docstring():
    assert [name for name, function in FUNCTIONS.items() if not function.__doc__] == []


def test_an_editor_completes_every_name():
    assert set(EXPORTS) - {completion.name for completion in editor("T.").complete()} == set()


def test_an_editor_shows_the_parameters_of_every_function():
    for name, function in FUNCTIONS.items():
        shown = {
            tuple(parameter.name for parameter in signature.params)
            for signature in editor(f"T.{name}(").get_signatures()
        }
        assert shown == {tuple(inspect.signature(function).parameters)}, name


def test_the_error_bounds_are_those_that_the_math_header_states():
    row = r"\| ([a-z][a-z2, ]*?) +\| ([\d.]+) +\| ([\d.]+) +\|"
    bounds = re.findall(row, read("tiles/cpu/math.h"))
    assert bounds
    assert re.findall(row, read("docs/language.md")) == bounds


@pytest.mark.parametrize("source", list(programs()))
def test_a_program_in_the_docs_runs(source, tmp_path):
    python("-W", "error::UserWarning", write(tmp_path / "program.py", source), cwd=tmp_path)
