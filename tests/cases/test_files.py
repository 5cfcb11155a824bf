"""Which files a case may name, and what is kept of them."""

import hashlib
import io
import json
import os

import pytest
from support.files import MP3, PDF, encoded, png, receipt_case, wav
from support.server import Response

from pytest_aigate.cases.files import MAX_FILE_MIB, FileFinder

APP = "def answer(text, files):\n    return '12.50'\n"


@pytest.fixture
def receipts(project):
    project.write("golden/receipts/cafe.png", png())
    project.write("app.py", APP)
    project.config('[run]\ncandidate = "python:app:answer"\nrepetitions = 1\n')
    project.cases([receipt_case()])
    return project


def errors_of(project):
    checked = project.aigate("check")
    assert checked.status == 4, checked.output
    return checked.output


def test_every_bad_path_is_named_with_its_line_and_its_fix(receipts, tmp_path_factory):
    outside = tmp_path_factory.mktemp("outside")
    (outside / "private.png").write_bytes(png())
    golden = receipts.path / "golden"
    (golden / "link.png").symlink_to(outside / "private.png")
    (golden / "linked").symlink_to(outside)
    (golden / "loop.png").symlink_to("loop.png")
    os.mkfifo(golden / "pipe.png")
    receipts.write("golden/empty.png", b"")
    receipts.write("golden/lfs.png", "version https://git-lfs.github.com/spec/v1\noid sha256:0\n")
    with (golden / "huge.pdf").open("wb") as file:
        file.truncate(MAX_FILE_MIB * 2**20 + 1)
    expected = {
        "receipts/Cafe.PNG": "does not exist; did you mean 'cafe.png'?",
        "golden/receipts/cafe.png": "does not exist; give its path from the folder of the",
        "receipts/*.png": "does not exist; list each file by itself",
        "a.png, b.png": "does not exist; list each file by itself",
        os.path.relpath(outside / "private.png", golden): "leads outside the project",
        os.path.relpath(outside / "absent.png", golden): "leads outside the project",
        str(outside / "private.png"): "is an absolute path",
        "link.png": "is a link that leads outside the project",
        "linked/private.png": "leads outside the project",
        "https://example.com/a.png": "is a URL",
        "loop.png": "cannot be read",
        "receipts": "is not a file",
        "pipe.png": "is not a file",
        "empty.png": "is empty",
        "lfs.png": "is only a Git LFS pointer; run `git lfs pull`",
        "huge.pdf": "is too large",
    }
    listed = "".join(f"  - {json.dumps(name)}\n" for name in expected)
    receipts.cases(f"id: a\ninput: hi\nexpect: {{contains: x}}\nfiles:\n{listed}")

    output = errors_of(receipts)

    for line, (name, why) in enumerate(expected.items(), 5):
        assert f"golden/cases.yaml:{line}: files: '{name}' {why}" in output


def test_a_path_as_people_type_it_finds_the_same_file(receipts):
    finder, golden = FileFinder(receipts.path), receipts.path / "golden"
    (golden / "shortcut").symlink_to("receipts")
    typed = ("./receipts/cafe.png ", "receipts\\cafe.png", "file://receipts/cafe.png")
    typed += ("../golden/receipts/cafe.png", "shortcut/cafe.png")

    assert {finder.find(each, golden) for each in typed} == {finder.find(typed[0], golden)}
    assert finder.find(typed[0], golden).path_in_project == "golden/receipts/cafe.png"


@pytest.mark.parametrize(
    ("name", "content", "media_type", "is_text"),
    [
        ("scan.JPG", png(), "image/png", False),
        ("upload", PDF, "application/pdf", False),
        ("call.wav", wav(), "audio/wav", False),
        ("call.mp3", MP3, "audio/mpeg", False),
        ("orders.csv", "\ufeffcafé;1".encode(), "text/csv", True),
        ("orders.csv", "café;1".encode("cp1252"), "text/csv", False),
        ("notes.txt", "notes".encode("utf-16"), "text/plain", False),
        ("main.rs", b"fn main() {}", "text/plain", True),
        ("broken.png", b"no image", "image/png", False),
        ("dump.bin", b"\0\1", "application/octet-stream", False),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_content_tells_the_type_before_the_name_does(tmp_path, name, content, media_type, is_text):
    (tmp_path / name).write_bytes(content)

    file = FileFinder(tmp_path).find(name, tmp_path)

    assert (file.media_type, file.is_text) == (media_type, is_text)


def test_the_size_in_pixels_is_that_which_pillow_wrote(tmp_path):
    from PIL import Image

    for number, (kind, mode, options) in enumerate(
        [
            *(("PNG", "RGB", {}), ("GIF", "P", {}), ("JPEG", "RGB", {"comment": "x" * 3000})),
            *(("JPEG", "L", {"progressive": True}), ("WEBP", "RGB", {}), ("WEBP", "RGBA", {})),
            ("WEBP", "RGB", {"lossless": True}),
        ]
    ):
        content = io.BytesIO()
        Image.new(mode, (301, 17)).save(content, kind, **options)
        (tmp_path / f"{number}").write_bytes(content.getvalue())
        (tmp_path / f"{number}-cut").write_bytes(content.getvalue()[:7])
        finder = FileFinder(tmp_path)

        assert finder.find(f"{number}", tmp_path).pixels == (301, 17), (kind, options)
        assert finder.find(f"{number}-cut", tmp_path).pixels is None


def test_an_input_that_is_only_a_path_to_a_file_of_the_project_is_refused(receipts):
    path, expect = "file://receipts/cafe.png", {"expect": {"contains": "x"}}
    absolute = (receipts.path / "golden/receipts/cafe.png").as_uri()
    refused = [
        {"input": path},
        {"input": {"question": "Total?", "images": ["file://golden/receipts/cafe.png"]}},
        {"input": absolute},
        {"turns": [{"input": "Hello"}, {"input": f"{path}\n"}]},
        {"user": {"opening": path, "goal": "Learn the total."}},
    ]
    kept = [{"input": f"Open {path}"}, {"input": "file://absent.png"}, {"input": "file:///"}]
    receipts.cases([{"id": f"c{n}"} | each | expect for n, each in enumerate(refused + kept)])

    output = errors_of(receipts)

    assert output.count("would be sent as text; list the file under `files`") == len(refused)
    assert [f"'c{n}'" in output for n in range(8)] == [True] * 5 + [False] * 3


def test_a_remote_dataset_cannot_name_a_file(receipts, serve):
    cases = [receipt_case("../../golden/receipts/cafe.png", id="remote")]
    cases += [{"id": "turn", "turns": [{"input": "a", "files": "absent"}], "status": "draft"}]
    server = serve(lambda _: Response(json.dumps(cases)))
    receipts.config(f'[datasets.far]\nurl = "{server.url}/cases.yaml"\n')

    output = errors_of(receipts)

    assert output.count("a dataset from a url cannot name local files") == 2
    assert "does not exist" not in output


def test_a_retired_case_needs_its_file_no_longer(receipts):
    receipts.cases([receipt_case(), receipt_case("gone.png", id="old", status="retired")])

    assert receipts.aigate("check").status == 0


def test_a_changed_file_is_a_changed_case_and_only_its_hash_is_stored(receipts):
    content = png(padding=3000)
    receipts.write("golden/receipts/cafe.png", content)
    assert receipts.aigate("lock").status == 0
    assert receipts.aigate("record", "python:app:answer", "-o", "old.jsonl").status == 0
    assert receipts.run(baseline="recorded:old.jsonl").verdict == "PASS"
    [stored] = receipts.results()["total"]["files"]
    assert stored["sha256"] == hashlib.sha256(content).hexdigest()
    assert (stored["path"], stored["size"]) == ("golden/receipts/cafe.png", len(content))
    for path in (*receipts.journals(), receipts.path / "old.jsonl", receipts.path / "gate.lock"):
        assert encoded(content)[:40] not in path.read_text()

    (receipts.path / "golden/receipts").rename(receipts.path / "golden/moved")
    receipts.cases([receipt_case("moved/cafe.png")])
    assert receipts.run(baseline="recorded:old.jsonl").verdict == "PASS"

    receipts.write("golden/moved/cafe.png", png((0, 0, 255), padding=3000))
    assert receipts.run().reason == "DATASET_CHANGED"
    assert receipts.aigate("lock", "--bump").status == 0
    for baseline in ("recorded:old.jsonl", "run:latest"):
        run = receipts.run(baseline=baseline)
        assert run.verdict == "ERROR"
        assert "no reply is recorded for this input" in run.output


def test_hidden_text_covers_the_names_of_files(receipts, monkeypatch, serve):
    monkeypatch.setenv("CI", "true")
    receipts.write("golden/ada-lovelace.tiff", b"II*\0")
    receipts.cases([receipt_case("ada-lovelace.tif")])
    assert "lovelace" not in errors_of(receipts)

    receipts.cases([receipt_case("ada-lovelace.tiff", expect={"contains": "other"})])
    monkeypatch.setenv("OPENAI_BASE_URL", (provider := serve(lambda _: "")).url)
    refused = receipts.run(candidate="openai:gpt-4o")
    assert not provider.requests
    assert "file 1 of case 'total'" in refused.output
    assert "lovelace" not in refused.output

    run = receipts.run("--junitxml=aigate-report/junit.xml")
    shared = [path.read_text() for path in (receipts.path / "aigate-report").glob("*.*")]
    assert run.case("total")["failed_checks"] == ["contains"]
    assert "lovelace" not in "".join([run.output, *shared])
