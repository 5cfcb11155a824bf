import sys

import pytest
from support.server import completion

CASES = [{"id": f"c{n}", "input": f"q{n}", "expect": {"contains": f"q{n}"}} for n in range(4)]


@pytest.fixture(params=["python", "async", "http", "openai", "command", "recorded"])
def releases(request, project, serve, monkeypatch):
    """Two releases of one kind. The second gets case c2 wrong."""
    project.write(
        "app.py",
        """
        import json, sys
        def old(text): return text
        def new(text): return text.replace("q2", "no")
        async def old_async(text): return old(text)
        async def new_async(text): return new(text)
        if __name__ == "__main__":
            print(globals()[sys.argv[1]](json.load(sys.stdin)["input"]))
        """,
    )

    def reply(name, text):
        return text if name == "old" else text.replace("q2", "no")

    def answer(request):
        if request.path.endswith("/chat/completions"):
            return completion(reply(request.json["model"], request.json["messages"][0]["content"]))
        return reply(request.path[1:], request.json["input"])

    url = serve(answer).url
    monkeypatch.setenv("OPENAI_BASE_URL", url)
    for name in ("old", "new"):
        rows = [{"case_id": c["id"], "output": reply(name, c["input"])} for c in CASES * 8]
        project.recording(f"{name}.jsonl", rows)
    form = {
        "python": "python:app:{}",
        "async": "python:app:{}_async",
        "http": url + "/{}",
        "openai": "openai:{}",
        "command": f"cmd:{sys.executable} -S app.py {{}}",
        "recorded": "recorded:{}.jsonl",
    }[request.param]
    return form.format("old"), form.format("new")


def test_every_kind_finds_the_broken_case(project, releases):
    project.cases(CASES)

    run = project.run(baseline=releases[0], candidate=releases[1])

    assert (run.status, run.verdict) == (1, "FAIL")
    assert [case["change"] for case in run.report["cases"]] == ["same", "same", "broken", "same"]
    assert run.case("c2")["baseline"] == {"runs": 8, "passed": 8}
    assert run.case("c2")["candidate"] == {"runs": 8, "passed": 0}
