import subprocess
import sys
import zipfile

from support.example import REPOSITORY


def test_the_wheel_holds_every_file_and_gates_a_project_of_three(project, tmp_path, monkeypatch):
    build = [sys.executable, "-m", "build", "--wheel", "--no-isolation", "-o", tmp_path]
    subprocess.run(build, cwd=REPOSITORY, check=True, capture_output=True)
    with zipfile.ZipFile(next(tmp_path.glob("*.whl"))) as wheel:
        wheel.extractall(tmp_path / "site")
        shipped = set(wheel.namelist())
    sources = [path for path in (REPOSITORY / "src").rglob("*.*") if path.suffix != ".pyc"]
    assert {path.relative_to(REPOSITORY / "src").as_posix() for path in sources} <= shipped
    assert "pytest_aigate/py.typed" in shipped

    monkeypatch.setenv("PYTHONPATH", str(tmp_path / "site"))
    project.config('[run]\ncandidate = "python:app:answer"')
    project.write("app.py", "import pytest_aigate\ndef answer(_): return pytest_aigate.__file__")
    project.cases([{"id": "a", "input": "where", "expect": {"contains": str(tmp_path / "site")}}])

    assert project.run(process=True).verdict == "PASS"
