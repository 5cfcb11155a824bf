"""Services that the gate starts, here and at a git revision."""

import json
import shutil
import signal
import subprocess
import sys
import tempfile

import psutil
import pytest
from support.stored import cases, commit
from support.waiting import are_gone, eventually

SERVER = """
import json, os, subprocess, sys, time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

def log(*words):
    with open(os.environ["LOG"], "a") as file:
        file.write(" ".join(map(str, words)) + "\\n")

class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        self.answer(200 if self.path == "/health" else 404, "")

    def do_POST(self):
        text = json.loads(self.rfile.read(int(self.headers["content-length"])))["input"]
        log("call", os.getpid(), text)
        self.answer(200, reply(text))

    def answer(self, status, text):
        self.send_response(status)
        self.end_headers()
        self.wfile.write(text.encode())

def reply(text):
    return text + "."

# CHANGE
log("start", os.getpid())
ThreadingHTTPServer.request_queue_size = 64
ThreadingHTTPServer(("127.0.0.1", int(os.environ["PORT"])), Handler).serve_forever()
"""
TABLES = f"""
[run]
baseline = "git:main"
candidate = "app"
[releases.app]
kind = "http"
start = ['{sys.executable}', "-S", "server.py"]
url = "http://127.0.0.1:{{{{port}}}}/chat"
"""


@pytest.fixture(autouse=True)
def scratch(tmp_path_factory, monkeypatch):
    folder = tmp_path_factory.mktemp("scratch")
    monkeypatch.setattr(tempfile, "tempdir", str(folder))
    monkeypatch.setenv("TMPDIR", str(folder))
    monkeypatch.setenv("LOG", str(folder / "log"))
    return folder


@pytest.fixture
def changed(project):
    """Commits the server, and then changes it."""

    def change(code="pass", keys="", on_main="pass", count=4):
        project.cases(cases(count))
        project.config(TABLES + keys)
        project.write("server.py", SERVER.replace("# CHANGE", on_main))
        commit(project.path)
        project.write("server.py", SERVER.replace("# CHANGE", f"{code}  # changed"))
        return project

    return change


def logged(scratch, word):
    lines = (scratch / "log").read_text().splitlines() if (scratch / "log").exists() else []
    return [line.split()[1:] for line in lines if line.startswith(word)]


def started(scratch):
    return [int(pid) for (pid,) in logged(scratch, "start")]


def test_both_revisions_start_at_once_and_nothing_is_left(project, changed, scratch, monkeypatch):
    monkeypatch.setenv("HTTP_PROXY", "http://127.0.0.1:1")  # which must not be asked
    meet = "log('met')\nwhile open(os.environ['LOG']).read().count('met') < 2: time.sleep(0.01)"
    run = changed(meet, keys='ready = "/health"', on_main=meet).run()
    assert run.verdict == "PASS", run.output
    assert {int(pid) for pid, _ in logged(scratch, "call")} == set(started(scratch))
    assert len(started(scratch)) == 2
    assert not any(map(psutil.pid_exists, started(scratch)))
    assert not list(scratch.glob("aigate-git-*"))
    assert run.report["spending"]["calls"]["candidate"] == 1 + sum(  # one warms it up
        len(case["pairs"]) for case in project.results().values()
    )


def test_a_service_that_does_not_come_up_shows_its_filtered_output(changed, monkeypatch):
    monkeypatch.setenv("SHOP_API_KEY", "correct-horse-battery")
    run = changed("sys.exit('no table for ' + os.environ['SHOP_API_KEY'])").run()
    assert run.verdict == "ERROR"
    assert "ended with status 1 before it was ready" in run.output
    assert "no table for" in run.output
    assert "horse" not in run.output + json.dumps(run.report)


def test_a_service_that_is_never_ready_is_stopped(project, scratch):
    project.cases(cases(1))
    project.write("server.py", SERVER)
    keys = 'ready = "/healthz"\ntimeout_s = 1\noutage_wait_s = 1'
    project.config(TABLES.replace('baseline = "git:main"', "") + keys)
    run = project.run()
    assert "was not ready after 1 s" in run.output
    assert not any(map(psutil.pid_exists, started(scratch)))


def test_what_a_service_printed_is_shown_with_a_case_that_fails(changed, monkeypatch):
    monkeypatch.setenv("SHOP_API_KEY", "correct-horse-battery")
    crashes = """
def do_POST(self):
    self.rfile.read(int(self.headers["content-length"]))
    print("no row for", os.environ["SHOP_API_KEY"])
    self.answer(500, "")
Handler.do_POST = do_POST
"""
    run = changed(crashes, keys="outage_wait_s = 0.1", count=1).run()
    assert "no row for" in run.output
    assert "horse" not in run.output


DIES_ONCE = """
def reply(text):
    if text == "q2" and "died" not in open(os.environ["LOG"]).read():
        log("died")
        os._exit(3)
    return text + "."
"""


@pytest.mark.slow
@pytest.mark.parametrize("side", ["baseline", "candidate"])
def test_a_service_that_dies_is_started_again_and_that_counts(changed, scratch, side):
    dies = {"on_main" if side == "baseline" else "code": DIES_ONCE}
    run = changed(count=8, **dies).run()
    assert len(started(scratch)) == 3
    assert all(case["candidate"]["passed"] for case in run.report["cases"])
    assert (run.verdict == "PASS") == (side == "baseline"), run.output
    assert (("restarts", "all", "NEEDS_REVIEW") in run.violations) == (side == "candidate")


@pytest.mark.slow
def test_workers_share_each_service(changed, scratch):
    # The last worker still needs the baseline, and its files, after the first has left.
    slow = "def reply(text): time.sleep(text == 'q1'); open('server.py'); return text + '.'"
    run = changed(on_main=slow).run("-n2", "--aigate-concurrency=2", process=True)
    assert run.verdict == "PASS", run.output
    assert len(started(scratch)) == 2
    assert not any(map(psutil.pid_exists, started(scratch)))
    assert not list(scratch.glob("aigate-git-*"))


STUBBORN = """
import signal
signal.signal(signal.SIGTERM, signal.SIG_IGN)
log("start", subprocess.Popen(["sleep", "600"], start_new_session=True).pid)
def reply(text): time.sleep(600)
"""


@pytest.mark.slow
@pytest.mark.parametrize(
    ("number", "workers"),
    [
        (signal.SIGINT, "-n0"),
        (signal.SIGTERM, "-n0"),
        (signal.SIGKILL, "-n0"),
        (signal.SIGKILL, "-n2"),
    ],
)
def test_no_service_outlives_the_gate(changed, scratch, number, workers):
    with changed(STUBBORN, on_main=STUBBORN).start(workers) as gate:
        eventually(lambda: len({pid for pid, _ in logged(scratch, "call")}) == 2)
        services = [psutil.Process(pid) for pid in started(scratch)]
        everything = psutil.Process(gate.pid).children(recursive=True)
        gate.send_signal(number)
        gate.communicate()
    assert len(services) == 4
    assert number == signal.SIGKILL or are_gone(services)
    eventually(lambda: are_gone(everything))


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ('url = "http://127.0.0.1:8000/"\nstart = "serve"', "begin the url with"),
        ('url = "http://127.0.0.1:{{port}}/"', "add `start`"),
        ('url = "http://127.0.0.1/"\nready = "/health"', "add `start`"),
        ('url = "http://127.0.0.1/"\nsession = "$.id"', "use both or neither"),
        ('url = "http://127.0.0.1/{{session}}"', "use both or neither"),
        ('extends = "app"', "gate.toml:3: releases.app.extends: 'app' would extend itself"),
        ('extends = "ap"', "no release 'ap'"),
    ],
)
def test_a_key_that_would_do_nothing_is_refused(project, keys, message):
    project.cases(cases(1))
    project.config(f'[releases.app]\nkind = "http"\n{keys}')
    run = project.aigate("check")
    assert run.status
    assert message in run.output


CONVERSATIONS = [
    {
        "id": name,
        "turns": [
            {"input": f"I am {name}"},
            {"input": "Who am I?", "expect": {"contains": name}},
        ],
    }
    for name in ("Ada", "Grace", "Edsger")
]
CHAT = """
[run]
baseline = "git:main"
candidate = "app"

[releases.app]
kind = "http"
start = "COMMAND"
url = "http://127.0.0.1:{{port}}/chat"
session = "$.thread_id"
body = { text = "{{message}}", thread = "{{session}}" }
reply = { output = "$.answer" }
"""
FASTAPI = """
import uuid
from fastapi import FastAPI
from pydantic import BaseModel

app, threads = FastAPI(), {}

class Message(BaseModel):
    text: str
    thread: str | None

@app.post("/chat")
def chat(message: Message):
    thread = message.thread or uuid.uuid4().hex
    threads.setdefault(thread, []).append(message.text)
    return {"thread_id": thread, "answer": f"You began with: {threads[thread][0]}"}
"""
NODE = """
const threads = {};
require("http").createServer(async (request, response) => {
  const message = await require("stream/consumers").json(request);
  const thread = message.thread || require("crypto").randomUUID();
  (threads[thread] ??= []).push(message.text);
  response.setHeader("content-type", "application/json");
  response.end(JSON.stringify({thread_id: thread, answer: require("words") + threads[thread][0]}));
}).listen(process.env.PORT);
"""
needs_node = pytest.mark.skipif(not shutil.which("npm"), reason="it needs Node")


def node_project(project):
    project.write("package.json", '{"scripts": {"start": "node server.js"}}')
    project.write(".gitignore", "node_modules")
    project.write("server.js", NODE)
    project.cases(CONVERSATIONS)
    project.config(CHAT.replace("COMMAND", "npm start"))


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["fastapi", pytest.param("node", marks=needs_node)])
def test_a_service_is_gated_against_its_main_branch(project, kind):
    if kind == "node":
        node_project(project)
        project.write("node_modules/words/index.js", "module.exports = 'You began with: '")
        file, code, memory = "server.js", NODE, "message.thread || "
    else:
        file, code, memory = "backend/app.py", FASTAPI, "message.thread or "
        project.write(file, code)
        project.cases(CONVERSATIONS)
        project.config(CHAT.replace("COMMAND", "uvicorn --app-dir backend app:app --port {{port}}"))
    commit(project.path)

    project.write(file, code + "\n\n")
    assert (run := project.run()).verdict == "PASS", run.output
    assert all(case["baseline"]["passed"] for case in run.report["cases"])
    project.write(file, code.replace(memory, ""))
    assert (run := project.run()).verdict == "FAIL", run.output


@needs_node
@pytest.mark.parametrize("command", ["sh serve.sh", "sh -c 'cd backend && exec node server.js'"])
def test_a_service_behind_a_shell_finds_the_packages_in_its_folder(project, command):
    project.write(".gitignore", "node_modules")
    project.write("serve.sh", "cd backend\nexec node server.js")
    project.write("backend/server.js", NODE)
    project.write("backend/node_modules/words/index.js", "module.exports = 'You began with: '")
    project.cases([{"id": "a", "input": "Hello", "expect": {"contains": "You began"}}])
    project.config(CHAT.replace("COMMAND", command))
    commit(project.path)
    project.write("backend/server.js", NODE + "\n")

    assert (run := project.run()).verdict == "PASS", run.output
    assert run.report["cases"][0]["baseline"]["passed"]


@needs_node
@pytest.mark.slow
def test_a_package_of_the_workspace_is_the_revisions_own(project):
    node_project(project)
    package = {"scripts": {"start": "node server.js"}, "workspaces": ["words"]}
    project.write("package.json", json.dumps(package))
    project.write("words/package.json", '{"name": "words", "version": "1.0.0"}')
    project.write("words/index.js", "module.exports = 'You began with: '")
    project.cases([{"id": "a", "input": "Hello", "expect": {"contains": "You began"}}])
    project.write(".npmrc", "offline=true\naudit=false\nupdate-notifier=false")
    subprocess.run(["npm", "install"], cwd=project.path, check=True, capture_output=True)
    commit(project.path)

    project.write("words/index.js", "module.exports = ''")
    assert (run := project.run()).verdict == "FAIL", run.output
