"""A challenge is fair: each set has its budget, an embargo holds, and the order of the entries decides nothing."""

import random
import re
import shlex
import shutil
from dataclasses import replace
from functools import partial

import jsonschema
import pytest
from sklearn.metrics import roc_auc_score

import ledger
from ledger.custody import custodian_answers, exchange_files
from ledger.execution.caps import TIMED_OUT
from ledger.execution.scorer import ScorerError
from ledger.protocol import custody_rules, kinds, payloads
from support import browser as pages
from support import challenge
from support.browser import browser  # noqa: F401
from support.challenge import NOISE, enter, organiser, team
from support.custody import COLUMNS, Party, entries_in
from support.driver import KILLED
from support.outcomes import refused
from support.service import Service, until
from support.tables import write_table

long = pytest.mark.long
FIGURE = re.compile(r"\b0\.\d{3}|\d%")
SCORER = "def score(targets, calls):\n    return {'error': [abs(int(t) - c['p_1']) for t, c in zip(targets, calls)]}\n"
WITH_THE_SCORER = "scorer: sites/host/score.py:score\nfigures: [error]"


@pytest.fixture
def host(cli, tmp_path):
    return organiser(cli, tmp_path)


def auroc_of(name, seed):
    rows = challenge.rows(seed)
    return pytest.approx(roc_auc_score([row["ill"] for row in rows], [row[name] for row in rows]), abs=1e-5)


def without_the_order(look):
    return {key: look[key] for key in ("standing", "models", "plots", "verdicts", "confusion")}


def test_an_embargo_gives_no_figure_until_all_are_scored_with_one_standing(host):
    teams = [team(host, name) for name in ("west", "north")]
    for party in teams:
        accepted, received = enter(host, party, "final")
        assert received.json() == {"status": "embargoed"}
        assert "result" not in [entry["kind"] for entry in entries_in(party.receipt)]
        assert not FIGURE.search(accepted.stdout)
        assert party.json("status")["submissions"][0]["status"] == "embargoed"
    assert "result" not in host.kinds()
    assert [(row["rank"], row["value"]) for row in host.json("leaderboard", "final")] == [(None, None)] * 2
    interim = shutil.copy(teams[0].receipt, host.root / "interim.zip")
    for party in (host, teams[0]):
        assert "scored when the offer is closed" in party("report").stdout
        jsonschema.validate(party.json("report"), party("report", "--schema").json())

    host("close", "final")
    for party in teams:
        look = enter(host, party, "final")[1].json()
        assert (look["standing"], look["auroc"]) == ("confirmatory", auroc_of(party.name, 1))
        party("verify")
    assert teams[0].json("receive", interim)["standing"] == "confirmatory"
    first, second = host.json("leaderboard", "final")
    assert (first["rank"], first["author"], first["value"]) == (1, "north", auroc_of("north", 1))
    assert (second["rank"], second["tied_with_first"], second["best_rank"]) == (2, False, 2)
    assert first["receipt"][:12] in teams[1]("report").stdout
    difference = host.json("compare", "final:1", "final:0")["difference"]
    assert difference["value"] == pytest.approx(first["value"] - second["value"], abs=1e-4)
    assert difference["method"] == "DeLong" and difference["p"] < 0.001
    host("verify")


def test_nothing_is_disclosed_or_changed_under_an_embargo(host):
    enter(host, team(host, "north"), "final")
    host("release", "final", "--yes", code="under-embargo")
    host("correct", "final", "--drop", "zq-1-3", code="under-embargo")
    host("show", "final:0", "--log", "--yes", code="under-embargo")
    host("offer", "final", "-o", host.offer, "--looks", 1, "--metric", "auroc", code="offer-ends-an-embargo")
    host("offer", "final", "-o", host.offer, "--embargo", "--metric", "brier", code="offer-ends-an-embargo")
    host.plan().freeze(call='"p_1": row["north"]')
    host("look", "final", code="under-embargo")


@pytest.mark.long
def test_a_ledger_that_broke_an_embargo_does_not_verify(host):
    north = team(host, "north")
    enter(host, north, "validation")
    enter(host, north, "final")
    host("close", "final")
    entries = host.study().entries

    def check(before, kind, data):
        last = max(entry.seq for entry in entries if entry.kind == before)
        kinds.KINDS[kind].check(kinds.replay(entries[:last]), data)

    result = host.study().look("final:0").result.data
    with refused("under-embargo"):
        check("closing", "result", result)
    with refused("embargo-broken"):
        check("embargo", "result", result)
    first = next(entry for entry in entries if entry.kind == "result")
    with refused("embargo-not-offered"):
        kinds.KINDS["embargo"].check(kinds.replay(entries[: first.seq]), payloads.LookEmbargoed(first.data["look"]))
    closing = host.study().set("final").closings[0].data
    with pytest.raises(ledger.InputError, match="no open offer"):
        kinds.KINDS["closing"].check(host.study(), closing)


@pytest.mark.long
def test_a_custodian_cannot_drop_an_entry_that_it_acknowledged(host):
    north = team(host, "north")
    enter(host, north, "final")
    host("close", "final")
    host("accept", north.request, "-o", north.receipt)
    study = north.study()
    receipt = exchange_files.read_receipt(north.receipt)
    custody_rules.may_receive(study, study.submissions[0], receipt)
    with pytest.raises(ledger.VerificationError, match="entered under the embargo"):
        custody_rules.may_receive(study, study.submissions[0], replace(receipt, look_entry=None))


def test_each_set_has_its_own_budget_and_a_look_is_of_one_model(host):
    north = team(host, "north")
    assert enter(host, north, "validation")[1].json()["standing"] == "confirmatory"
    north.freeze("v2", call='"p_1": row["west"]')
    assert enter(host, north, "validation")[1].json()["standing"] == "adaptive"
    north.freeze("v3", call='"p_1": row["east"]')
    north.submit("host/validation", code="offered-looks-used")
    enter(host, north, "final", "--freeze", "v1")
    north.submit("host/final", "--freeze", "v3", code="offered-looks-used")
    north.plan("models: [v2, v3]", "both").submit("host/final", "--plan", "both", code=3)
    (row,) = host.json("leaderboard", "validation")
    assert (row["attempts"], row["value"], row["request"]) == (2, auroc_of("north", 0), "north/1")
    assert "2 of 2 at validation, 1 of 1 at final" in host("status").stdout
    assert host.study().set("final").offer_terms.freezes == 1


@pytest.mark.long
def test_the_custodian_holds_the_budget_whatever_the_author_checks(host, monkeypatch):
    monkeypatch.setattr("ledger.protocol.rules.offered_looks", lambda samples: 9 if samples.custodian else None)
    north = team(host, "north")
    enter(host, north, "final")
    north.freeze("v2", call='"p_1": row["west"]')
    accepted, _ = enter(host, north, "final", code=3)
    assert "budget of 1 look at 'final'" in accepted.stderr


@pytest.mark.long
def test_without_an_embargo_the_second_team_is_told_who_came_first(host):
    enter(host, team(host, "north"), "validation")
    south = team(host, "south")
    enter(host, south, "validation")
    for party, look in ((host, "validation:1"), (south, "host/validation:1")):
        assert "adaptive, since another author had a result first" in party("show", look).stdout
    assert "Another author had a result" in south("report").stdout


def test_entries_are_scored_alike(cli, tmp_path):
    host = organiser(cli, tmp_path, metric="sensitivity")
    north = team(host, "north", terms="positive: '0'")
    assert 'Put `positive: "1"`' in north.submit("host/final", code="entry-not-comparable").stderr
    north.write("score.py", SCORER)
    north.plan("scorer: score.py:score\nfigures: [error]", "scored")
    north.submit("host/final", "--plan", "scored", "--freeze", "v1", code="scorer-not-offered")
    assert not north.study().submissions


def test_the_custodian_runs_no_scorer_of_an_entrants(host, monkeypatch):
    monkeypatch.setattr("ledger.protocol.custody_rules.may_submit", lambda *_: None)
    north = team(host, "north")
    north.write("score.py", SCORER)
    north.plan("scorer: score.py:score\nfigures: [error]", "scored")
    accepted, _ = enter(host, north, "final", "--plan", "scored", "--freeze", "v1", code=3)
    assert "no scorer but its own" in accepted.stderr


def test_an_entry_that_could_not_be_ranked_stops_at_home(host):
    north = team(host, "north", terms="title: Labels")
    north.freeze("labels", call='"label": int(float(row["north"]) > 0.5)')
    assert "auroc" in north.submit("host/final", "--freeze", "labels", code=1).stderr


def test_a_request_after_the_closing_is_refused(host):
    north = team(host, "north")
    host("close", "final")
    accepted, _ = enter(host, north, "final", code=3)
    assert "was closed" in accepted.stderr and "look" not in host.kinds()
    host("close", "final")
    assert host.kinds().count("closing") == 1


def test_an_offer_closes_at_its_time(cli, tmp_path, monkeypatch):
    host = organiser(cli, tmp_path, final=("--embargo", "--closes", "2099-03-01 17:00+01:00"))
    assert host.study().set("final").offer_terms.closes == "2099-03-01T16:00:00Z"
    assert "until 2099-03-01 16:00 UTC" in host("close", "final", code=2).stderr
    north = team(host, "north")
    south = team(host, "south")
    north.submit("host/final")
    for module in ("log.entries", "custody.author_requests", "workflow.status"):
        monkeypatch.setattr(f"ledger.{module}.now", lambda: "2099-03-01T16:00:01Z")
    assert host.json("status")["next"] == "ledger close final"
    south.submit("host/final", code="offer-closed")
    assert "closed at 2099-03-01 16:00" in host("accept", north.request, "-o", north.receipt, code=3).stderr


@pytest.mark.sample(2)
@pytest.mark.parametrize(
    ("options", "code", "said"),
    [
        (("--closes", "2099-03-01"), 2, "a date and a time"),
        (("--closes", "1/3/2099 17:00"), 2, "a date and a time"),
        (("--closes", "2099-13-45 17:00"), 2, "cannot be read"),
        (("--closes", "2001-03-01 17:00"), 2, "has passed"),
        (("--looks", "0"), 2, "whole number"),
        (("--metric", "rmse"), 1, "cannot be ranked by 'rmse'"),
        (("--metric", "calibration_slope"), 1, "cannot be ranked"),
        (("--metric", "recall[absent]"), 1, "absent"),
        (("--metric", "auroc", "--lowest-first"), 2, "knows which end"),
    ],
)
def test_an_offer_with_a_slip_is_not_recorded(host, options, code, said):
    assert said in host("offer", "validation", "-o", host.offer, *options, code=code).stderr
    assert host.kinds().count("offer") == 2


@long
def test_a_challenge_is_ranked_by_the_organisers_scorer(cli, tmp_path):
    host = organiser(cli, tmp_path)
    host.write("score.py", SCORER.replace("[abs", "sum([abs").replace("]}", "]) / len(calls)}"))
    host.plan("scorer: score.py:score\nfigures: [error]")
    host("offer", "final", "-o", host.root / "final.zip", "--embargo", "--lowest-first")
    for name in ("west", "north", "east"):
        enter(host, team(host, name, terms="scorer: sites/host/score.py:score\nfigures: [error]"), "final")
    host("close", "final")
    board = host.json("leaderboard", "final")
    assert [row["author"] for row in board] == ["north", "east", "west"]
    assert {row["standing"] for row in board} == {"confirmatory"} and board[0]["best_rank"] == 1


@long
def test_five_teams_get_the_same_by_file_in_one_order_and_by_http_in_another(driver, tmp_path, browser):  # noqa: F811
    by_file = {}
    offers = (("--looks", 2, "--with-inputs"), ("--embargo", "--with-inputs"))
    host = organiser(driver, tmp_path / "files", *offers)
    teams = [team(host, name, sends_calls=name in ("south", "west")) for name in NOISE]
    for party in teams:
        by_file[party.name, "validation"] = enter(host, party, "validation", "--freeze", "v1")[1].json()["models"]
        enter(host, party, "final", "--freeze", "v1")
        assert "result" not in [entry["kind"] for entry in entries_in(party.receipt)]
    host("close", "final")
    for party in teams:
        by_file[party.name, "final"] = without_the_order(enter(host, party, "final")[1].json())
    boards = [host.json("leaderboard", phase) for phase in ("validation", "final")]

    by_http = {}
    host = organiser(driver, tmp_path / "http", *offers)
    with Service(host, "--publish") as service:
        teams = [team(host, name, service.address, sends_calls=name in ("north", "west")) for name in reversed(NOISE)]
        for running in [party.start("submit", "host/final", "--freeze", "v1", "--json") for party in teams]:
            assert running.wait().json() == {"status": "embargoed"}
        for text in (service.log, *(shown(browser, service, path) for path in ("/", "/report"))):
            assert not FIGURE.search(text.replace("95%", "").replace("127.0.0.1", ""))
        for party in teams:
            by_http[party.name, "validation"] = party.json("submit", "host/validation", "--freeze", "v1")["models"]
        host("close", "final")
        for party in teams:
            by_http[party.name, "final"] = without_the_order(party.json("submit", "host/final"))
            party("verify")
        html = service.ask("/", None)[1].decode()
    assert by_http == by_file
    assert {by_file[name, "final"]["standing"] for name in NOISE} == {"confirmatory"}
    kept = ("rank", "author", "value", "low", "high", "best_rank", "worst_rank", "tied_with_first", "attempts")
    for phase, board in zip(("validation", "final"), boards, strict=True):
        ours = host.json("leaderboard", phase)
        assert [[row[key] for key in kept] for row in ours] == [[row[key] for key in kept] for row in board]
    for size in (pages.DESKTOP, pages.PHONE):
        page = pages.opened(browser, html, size)
        assert boards[1][0]["author"] in pages.first_screen(page) and not pages.sideways_scroll(page)
    assert "ledger site add challenge" in page.inner_text("body")
    assert "ledger freeze --calls calls.csv" in page.inner_text("body")


def shown(browser, service, path):  # noqa: F811
    return pages.opened(browser, service.ask(path, None)[1].decode(), pages.DESKTOP).inner_text("body")


@long
def test_a_service_closes_an_offer_at_its_time(driver, tmp_path):
    host = organiser(driver, tmp_path, final=("--embargo", "--closes", "2099-03-01 17:00Z"))
    north = team(host, "north")
    enter(host, north, "final")
    late = "import ledger.custody.custodian_closing as closing; closing.now = lambda: '2100-01-01T00:00:00Z'"
    with Service(host, before=late) as service:
        until(lambda: "final is closed" in service.log)
    assert host.json("leaderboard", "final")[0]["value"] == auroc_of("north", 1)


@long
def test_a_kill_during_closing_loses_no_entry(cli, driver, tmp_path):
    root = tmp_path / "all"
    host = organiser(cli, root)
    north, south = (team(host, name) for name in ("north", "south"))
    enter(host, north, "final")
    south.submit("host/final")
    with host.acting() as project:
        custodian_answers.admit(project, south.request)  # on record, and not yet run
    shutil.copytree(root, tmp_path / "saved")
    start = partial(driver.start, "close", "final", cwd=host.folder, env=host.env)
    total = start(count_steps="\0").wait().stderr.count("\0")
    kept = ("rank", "author", "value", "standing", "attempts")
    expected = [[row[key] for key in kept] for row in host.json("leaderboard", "final")]
    assert [row[3] for row in expected] == ["confirmatory"] * 2

    killed = 0
    steps = range(0, total, total // 12)
    for number in steps:
        shutil.rmtree(root)
        shutil.copytree(tmp_path / "saved", root)
        killed += start(kill_at_step=number).wait(None).code == KILLED
        host("close", "final")
        assert [[row[key] for key in kept] for row in host.json("leaderboard", "final")] == expected, number
        assert (host.kinds().count("result"), host.kinds().count("closing")) == (2, 1)
        host("verify")
    assert killed >= len(steps) - 1


def board(host, phase, *keys):
    return [tuple(row[key] for key in keys) for row in host.json("leaderboard", phase)]


def queue(host, party, phase):
    """Put a request on record without running it, as a service does."""
    party.submit(f"host/{phase}")
    with host.acting() as project:
        custodian_answers.admit(project, party.request)


def page_of(host, phase):
    host("leaderboard", phase, "-o", host.root / "page.html")
    return (host.root / "page.html").read_text()


@long
def test_no_calls_are_scored_again_under_an_embargo(host):
    host.plan().freeze(call='"p_1": row["north"]')
    host("look", "validation")
    host("offer", "validation", "-o", host.offer, "--embargo")
    host.plan("metrics: [brier]", "other")
    host("rescore", "validation:0", "--plan", "other", "--reason", "Early.", code="under-embargo")


@long
def test_no_later_offer_changes_a_closed_leaderboard(host):
    for name in ("north", "west"):
        enter(host, team(host, name), "final")
    host("close", "final")
    closed = host.json("leaderboard", "final")
    assert [(row["rank"], row["metric"]) for row in closed] == [(1, "auroc"), (2, "auroc")]
    for options in ((), ("--metric", "brier"), ("--embargo", "--metric", "auroc")):
        host("offer", "final", "-o", host.offer, *options)
        assert host.json("leaderboard", "final") == closed
        page = page_of(host, "final")
        assert "It was closed" in page and "being scored" not in page and "How to take part" not in page


@long
def test_the_advice_after_a_correction_ranks_an_entry_again(host):
    north = team(host, "north")
    enter(host, north, "final")
    host("close", "final")
    enter(host, north, "final")
    said = host("correct", "final", "--drop", "zq-1-3", "--reason", "Twice.", "--yes")
    assert "--looks 1 in place of --embargo" in " ".join((said.stdout + said.stderr).split())
    assert board(host, "final", "rank", "remark") == [(None, "not scored again since the set was corrected")]
    host("offer", "final", "-o", host.offer, "--looks", 1, "--metric", "auroc")
    north("site", "add", "host", host.offer)
    north("rescore", "host/final:0", "--reason", "Corrected.", "-o", north.request)
    host("accept", north.request, "-o", north.receipt)
    assert board(host, "final", "rank", "request") == [(1, "north/2")]


def test_a_set_that_takes_no_entries_does_not_ask_for_them(cli, tmp_path, monkeypatch):
    host = organiser(cli, tmp_path, final=("--embargo", "--closes", "2099-03-01 17:00Z"))
    assert "How to take part" in page_of(host, "final")
    host("release", "validation", "--yes")
    monkeypatch.setattr("ledger.findings.leaderboards.now", lambda: "2099-03-01T17:00:01Z")
    for phase, said in (("validation", "it has been released"), ("final", "it closed at 2099-03-01 17:00")):
        page = page_of(host, phase)
        assert said in page and "How to take part" not in page


@long
def test_a_later_deadline_loses_no_request_that_waits(cli, tmp_path):
    host = organiser(cli, tmp_path, final=("--embargo", "--closes", "2099-01-01 10:00Z"))
    queue(host, team(host, "north"), "final")
    offer = ("offer", "final", "-o", host.offer, "--metric", "auroc")
    host(*offer, "--looks", 1, code="offer-ends-an-embargo")
    assert "north/1" in host(*offer, "--embargo", "--timeout", 9, code="offer-ends-an-embargo").stderr
    host(*offer, "--embargo", "--looks", 2, "--closes", "2099-01-02 10:00Z")
    host("close", "final", "--yes")
    assert board(host, "final", "rank", "value") == [(1, auroc_of("north", 1))]


@long
def test_an_earlier_offer_gives_no_more_looks_or_time_than_the_latest(host, monkeypatch):
    north, south = team(host, "north"), team(host, "south")
    enter(host, north, "validation")
    options = ("--metric", "auroc", "--looks", 1, "--closes", "2099-01-01 10:00Z")
    host("offer", "validation", "-o", host.offer, *options)
    north.freeze("v2", call='"p_1": row["west"]')
    assert "budget of 1 look" in enter(host, north, "validation", code=3)[0].stderr
    monkeypatch.setattr("ledger.log.entries.now", lambda: "2099-01-01T10:00:01Z")
    assert "closed at 2099-01-01 10:00" in enter(host, south, "validation", code=3)[0].stderr


@long
def test_an_entry_without_an_interval_leaves_the_others_their_ranges_and_ties_with_none(cli, tmp_path):
    host = organiser(cli, tmp_path, metric="ppv")
    for name in ("north", "west"):
        enter(host, team(host, name), "validation")
    assert board(host, "validation", "best_rank", "worst_rank") == [(1, 1), (2, 2)]
    one_call = '"p_1": 0.9 if row is max(rows, key=lambda r: float(r["north"])) else float(row["east"]) / 3'
    enter(host, team(host, "east").freeze("one", call=one_call), "validation", "--freeze", "one")
    assert board(host, "validation", "author", "best_rank", "worst_rank", "tied_with_first", "tied_with_previous") == [
        ("east", None, None, None, None),
        ("north", 2, 2, None, None),
        ("west", 3, 3, None, False),
    ]


def with_a_scorer(host, text):
    host.write("score.py", text)
    host.plan("scorer: score.py:score\nfigures: [error]")
    host("offer", "final", "-o", host.root / "final.zip", "--embargo", "--lowest-first")
    teams = [team(host, name, terms=WITH_THE_SCORER) for name in ("north", "centre")]
    for party in teams:
        enter(host, party, "final")
    return teams


@long
def test_an_entry_that_the_scorer_fails_on_keeps_a_row_and_one_scorer_ranks_all(host):
    fragile = SCORER.replace("    return", "    assert sum(c['p_1'] > 0.998 for c in calls) < 20\n    return")
    north, centre = with_a_scorer(host, fragile)
    said = " ".join(host("close", "final").stdout.split())
    assert "failed on centre/1" in said and "rescoring" in said
    assert board(host, "final", "author", "rank", "remark") == [
        ("north", 1, None),
        ("centre", None, "the scorer failed on it"),
    ]

    host.write("score.py", SCORER)
    host.plan("scorer: score.py:score\nfigures: [error]", options=("--amend", "A bug."))
    host("offer", "final", "-o", host.offer, "--looks", 1, "--lowest-first")
    expected = {"centre": [(1, None), (None, "scored on other terms")], "north": [(1, None), (2, None)]}
    for party in (centre, north):
        host("accept", f"{party.name}/1", "-o", party.receipt, code=int(party is centre))
        party("receive", party.receipt, code=int(party is centre))
        (party.folder / "sites/host/score.py").unlink()
        party("site", "add", "host", host.offer)
        party("plan", "add", "plans/external.md", "--amend", "A bug.")
        party("rescore", party.study().looks[0].id, "--reason", "Mended.", "-o", party.request)
        host("accept", party.request, "-o", party.receipt)
        assert board(host, "final", "rank", "remark") == expected[party.name]
    assert board(host, "final", "request") == [("north/2",), ("centre/2",)]


@long
@pytest.mark.parametrize(("gives_up", "ranks"), [(False, [(1,), (2,)]), (True, [(None,), (None,)])])
def test_an_entry_waits_after_the_scorer_ran_out_of_time(host, monkeypatch, gives_up, ranks):
    def slow(*_):
        raise ScorerError(TIMED_OUT, "was too slow")

    with_a_scorer(host, SCORER)
    with monkeypatch.context() as patch:
        patch.setattr("ledger.keeper._scoring.score", slow)
        assert "north/1" in host("close", "final", "--yes", code=1).stderr
        assert board(host, "final", "remark") == [("under embargo",)] * 2
        host("close", "final", *["--yes"] * gives_up, code=int(not gives_up))
    host("close", "final")
    assert board(host, "final", "rank") == ranks


@long
def test_the_entry_that_was_made_last_counts_whichever_came_last(cli, tmp_path):
    host = organiser(cli, tmp_path, final=("--embargo", "--looks", 2))
    north = team(host, "north")
    north.submit("host/final")
    first = shutil.copy(north.request, north.root / "first.zip")
    enter(host, north.freeze("v2", call='"p_1": row["west"]'), "final", "--freeze", "v2")
    host("accept", first, "-o", north.receipt)
    host("close", "final")
    assert board(host, "final", "value", "attempts") == [(auroc_of("west", 1), 2)]


@long
def test_a_removed_author_has_no_rank_whether_or_not_their_request_had_run(host):
    enter(host, team(host, "north"), "final")
    enter(host, team(host, "west"), "final")
    queue(host, team(host, "south"), "final")
    for name in ("north", "south"):
        host("author", "remove", name)
    host("close", "final")
    removed = [(name, None, "removed by the organiser") for name in ("north", "south")]
    assert board(host, "final", "author", "rank", "remark") == [("west", 1, None), *removed]
    assert page_of(host, "final").count("removed by the organiser") == 2


@long
def test_one_authors_many_attempts_on_other_terms_unrank_nobody(cli, tmp_path):
    host = organiser(cli, tmp_path, validation=("--looks", 3))
    west = team(host, "west", terms="positive: '0'")
    for name in ("south", "east", "centre"):
        enter(host, west.freeze(name, call=f'"p_1": row["{name}"]'), "validation", "--freeze", name)
    for name in ("north", "south"):
        enter(host, team(host, name), "validation")
    rows = host.json("leaderboard", "validation", "--metric", "sensitivity")
    assert [row["remark"] for row in rows] == [None, None, "scored on other terms"] and rows[2]["author"] == "west"


@long
def test_all_entries_have_the_same_bands_and_so_all_get_their_subgroups(cli, tmp_path):
    host = Party(cli, tmp_path, "organiser")
    draw = random.Random(2)
    rows = [row | {"age": draw.randrange(20, 80)} for row in challenge.rows(1, 200)]
    host("seal", write_table(host.root / "final.csv", rows), "--name", "final", *COLUMNS)
    host.plan("by: {age: [50]}")
    host("offer", "final", "-o", host.offer, "--embargo", "--metric", "auroc", "--by", "age")
    east = team(host, "east", host.offer, terms="by: {age: [51]}")
    assert "{age: [50]}" in east.submit("host/final", code="entry-not-comparable").stderr
    teams = [team(host, name, host.offer, terms="by: {age: [50]}") for name in ("north", "south", "west")]
    for party in teams:
        enter(host, party, "final")
    host("close", "final")
    for look in host.study().looks:
        shown = host("show", look.id).stdout
        assert "under 50" in shown and "withheld" not in shown


def test_an_offer_says_how_many_authors_the_sets_budget_is_enough_for(cli, tmp_path):
    host = Party(cli, tmp_path, "organiser")
    host("seal", write_table(host.root / "final.csv", challenge.rows(1)), *COLUMNS, "--budget", 5)
    said = host("offer", "sealed", "-o", host.offer, "--embargo", "--looks", 2)
    assert "enough for 2 authors" in " ".join((said.stdout + said.stderr).split())


@long
def test_status_advises_mending_a_plan_that_submit_would_refuse(cli, tmp_path):
    north = team(organiser(cli, tmp_path, metric="sensitivity"), "north", terms="positive: '0'")
    status = north.json("status")
    assert status["next"] == "ledger plan add plans/external.md --amend REASON" and "`positive`" in status["why"]


@long
def test_status_goes_on_to_the_final_set_when_the_other_is_closed(host):
    north = team(host, "north")
    host("close", "validation")
    enter(host, north, "validation", code=3)
    step = shlex.split(north.json("status")["next"])
    assert step[:3] == ["ledger", "submit", "host/final"]
    north(*step[1:])


@long
def test_status_tells_of_a_result_to_fetch_although_a_look_is_left(host):
    north = team(host, "north")
    for phase in ("validation", "final"):
        enter(host, north, phase)
    assert north.json("status")["next"] == "ledger receive RECEIPT"


@long
def test_a_service_tells_a_client_of_another_version_to_upgrade(driver, tmp_path):
    with Service(organiser(driver, tmp_path)) as service:
        status, said = service.ask("/offer")
    assert status == 404 and b"upgrade look-ledger" in said
