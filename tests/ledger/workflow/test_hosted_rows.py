"""A hosted model that meets a rate limit, and a scorer that asks a judge, against a mock on the loopback."""

import threading
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

import pytest
from sklearn.metrics import roc_auc_score

from support.custody import COLUMNS, author, custodian
from support.tables import patients, write_table

KEY = "a-key-for-the-mock"
ASK = """\
import urllib.request
def ask(text, key=""):
    request = urllib.request.Request("http://127.0.0.1:{port}/", text.encode(), {{"Authorization": key}})
    return urllib.request.urlopen(request).read().decode()
"""
MODEL = """
import csv, sys
with open(sys.argv[2], "w") as output:
    print("patient,p_1", file=output)
    for row in csv.DictReader(open(sys.argv[1])):
        output.write(row["patient"] + ",0")  # a failure leaves this line unfinished
        print(ask(row["note"] + " " + row["guess"]).split()[1][1:], file=output)
"""
JUDGE = """
import os
KEY = os.environ["JUDGE_KEY"]
def score(targets, calls):
    right = [int(ask(f"{target} {round(call['p_1'])}", KEY) in ("0 0", "1 1")) for target, call in zip(targets, calls)]
    return {"judged": right, "once": sum(right) / len(right)}
"""
JUDGED = "scorer: judge.py:score\nfigures: [judged, once]"


@pytest.fixture
def host():
    """Echoes what it is sent. It answers 429 when `answered` has a length that is in `limits`."""

    class Mock(BaseHTTPRequestHandler):
        def do_POST(self):
            text = self.rfile.read(int(self.headers["Content-Length"]))
            is_limited = len(server.answered) in server.limits
            server.limits.discard(len(server.answered))
            if not is_limited:
                server.answered.append((text, self.headers["Authorization"]))
            self.send_response(429 if is_limited else 200)
            self.end_headers()
            self.wfile.write(text)

        def log_message(self, *_):
            pass

    with HTTPServer(("127.0.0.1", 0), Mock) as server:
        server.answered, server.limits = [], set()
        server.ask = ASK.format(port=server.server_port)
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        yield server
        server.shutdown()


def prepare(bench, model, terms, *options):
    bench("seal", write_table(bench.root / "test.csv", patients()), *COLUMNS)
    Path("plans/p.md").write_text(f"---\n{terms}\n---\nWhy.\n")
    bench("plan", "add", "plans/p.md")
    Path("model.py").write_text(model)
    bench("freeze", "model.py", "--run", "python -S model.py {inputs} {output}", *options)


def test_a_resumed_look_sends_no_finished_row_again(bench, host):
    prepare(bench, host.ask + MODEL, "title: Hosted", "--network")
    host.limits.update({25, 40})
    assert "25 finished rows are kept" in bench("look", code=1).stderr
    assert "40 finished rows are kept" in bench("look", "--resume", code=1).stderr
    look = bench.json("look", "--resume")
    rows = patients()
    assert sorted(text.decode() for text, _ in host.answered) == sorted(f"{row['note']} {row['guess']}" for row in rows)
    assert look["auroc"] == pytest.approx(
        roc_auc_score(*zip(*[(row["ill"], row["guess"]) for row in rows], strict=True)), abs=1e-5
    )
    assert (look["look"], look["standing"]) == (0, "confirmatory")
    bench("verify")


CATCHES = """
import csv, sys
with open(sys.argv[2], "w") as output:
    print("patient,p_1", file=output)
    for row in csv.DictReader(open(sys.argv[1])):
        try:
            print(row["patient"], ask(row["guess"]), sep=",", file=output)
        except OSError:
            print(row["patient"], {}, sep=",", file=output)
"""


@pytest.mark.sample(1)
@pytest.mark.parametrize("blank", ["''", "'NaN'"])
def test_a_blank_call_is_asked_for_again_and_loses_no_other(bench, host, blank):
    prepare(bench, host.ask + CATCHES.format(blank), "title: Hosted", "--network")
    host.limits.add(25)
    assert "59 finished rows are kept" in bench("look", code=1).stderr
    assert bench.json("look", "--resume")["n"] == len(host.answered) == 60


@pytest.mark.long
def test_a_failure_says_if_no_call_could_be_kept(bench, host):
    prepare(bench, host.ask + CATCHES.format("'failed'"), "title: Hosted", "--network")
    host.limits.add(25)
    assert "sends every sample again" in " ".join(bench("look", code=1).stderr.split())


def test_a_scorer_with_network_asks_its_judge_once_for_each_sample(bench, host, monkeypatch):
    monkeypatch.setenv("JUDGE_KEY", KEY)
    Path("judge.py").write_text(host.ask + JUDGE)
    prepare(bench, "def ask(text): return text" + MODEL, f"{JUDGED}\nnetwork: true\nsecrets: [JUDGE_KEY]")
    monkeypatch.delenv("JUDGE_KEY")
    assert "needs JUDGE_KEY" in bench("look", code=1).stderr and "look" not in bench.kinds()
    monkeypatch.setenv("JUDGE_KEY", KEY)
    look = bench.json("look")
    assert [key for _, key in host.answered] == [KEY] * 60
    figures = look["models"]["v1"]
    assert figures["judged"]["value"] == pytest.approx(figures["once"]["value"], abs=1e-5)
    assert figures["judged"]["low"] and figures["once"]["low"] is None and look["checks"]["scorer_network"]
    report = bench("report").stdout
    assert "targets left the machine" in report and KEY.encode() not in Path("ledger.db").read_bytes()


def test_a_scorer_has_no_network_unless_its_plan_says_so(bench, host, monkeypatch):
    monkeypatch.setenv("JUDGE_KEY", KEY)
    Path("judge.py").write_text(host.ask + JUDGE)
    prepare(bench, "def ask(text): return text" + MODEL, f"{JUDGED}\nsecrets: [JUDGE_KEY]")
    bench("look", code=1)
    assert not host.answered
    Path("plans/q.md").write_text("---\nnetwork: true\n---\nWhy.\n")
    assert "are for a scorer" in bench("plan", "add", "plans/q.md", code=1).stderr


def test_a_custodian_neither_offers_nor_runs_a_scorer_with_the_network(cli, tmp_path):
    hospital = custodian(cli, tmp_path)
    north = author(cli, tmp_path, hospital)
    for party in (hospital, north):
        party.write("judge.py", "def score(targets, calls):\n    return {'judged': 1, 'once': 1}\n")
        party.plan(f"{JUDGED}\nnetwork: true")
    north.freeze().submit(code="scorer-needs-network")
    assert "cannot be offered" in hospital("offer", "-o", hospital.offer, code=1).stderr
