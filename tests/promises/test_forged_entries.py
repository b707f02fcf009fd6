"""Entries that no command would write, each put to the rules that every append and `verify` ask.

The commands refuse most of these earlier, so only here would the loss of the rule itself show.
"""

import pytest
from msgspec.structs import replace

from ledger.errors import LedgerError
from ledger.keeper._home import Home
from ledger.log.checkpoints import Excerpt, SignedEntry
from ledger.log.entries import make
from ledger.protocol import custody_rules, kinds, payloads, plan_files
from ledger.protocol.custody_payloads import AuthorRemoved, Refusal
from support.custody import author, custodian, rewritten
from support.tables import patients, write_table

NOBODY = "0" * 64


class History:
    """A party's honest entries, from which a test takes a study at any point, and changed copies of the entries."""

    def __init__(self, party):
        self.party = party
        self.whole = party.study()
        self.key = self.whole.public_key.hex()

    def entry(self, kind):
        return next(entry for entry in self.whole.entries if entry.kind == kind)

    def data(self, kind, **changes):
        return replace(kinds.read(self.entry(kind), kinds.KINDS[kind].payload), **changes)

    def signed(self, data, seq=0):
        home = Home(self.party.keeper)
        return make(seq, bytes(32), data.kind, data.to_json(), lambda body: home.sign(self.whole.id, body))

    def before(self, kind, *more):
        """The study as it was before the first entry of `kind`, with `more` added unchecked."""
        study = kinds.replay(self.whole.entries[: self.entry(kind).seq])
        for data in more:
            kinds.apply(study, self.signed(data, len(study.entries)))
        return study

    def excerpt(self, honest, changed_kind, **changes):
        """The excerpt that the party would have signed, had its entries of one kind been otherwise."""
        entries, sign = rewritten(self.party, lambda kind, data: kind == changed_kind and data.update(changes))
        return Excerpt.of(entries, [entries[each.read().seq] for each in honest.entries], entries, sign)


@pytest.fixture(scope="module")
def both_sides(tmp_path_factory, driver):
    root = tmp_path_factory.mktemp("sides")
    hospital = custodian(driver, root)
    north = author(driver, root, hospital).ready()
    north.exchange(hospital)
    return History(hospital), History(north)


@pytest.fixture
def hospital(both_sides):
    """init, seal, offer, author, request, plan, freeze, look, commit, result, answer"""
    return both_sides[0]


@pytest.fixture
def north(both_sides):
    """init, site, plan, freeze, submit, receipt"""
    return both_sides[1]


def check(study, data):
    kinds.KINDS[data.kind].check(study, data)


def refused(code, study, data):
    with pytest.raises(LedgerError) as caught:
        check(study, data)
    assert caught.value.code == code, caught.value


def release(hospital):
    return payloads.SetReleased(hospital.entry("seal").hash, None)


def terms(text):
    return plan_files.parse(f"---\n{text}\n---\n".encode(), "p.md")


def test_each_honest_entry_passes(hospital, north):
    for side in (hospital, north):
        for entry in side.whole.entries[1:]:
            check(side.before(entry.kind), side.data(entry.kind))


def test_a_plan_has_a_scorers_files_only_if_it_names_one(north):
    plan = north.data("plan")
    refused(
        "scorer-files-mismatch", north.before("plan"), replace(plan, terms=plan.terms | {"scorer": "score.py:score"})
    )


def test_a_look_lists_every_freeze_of_its_plans_models(hospital):
    study = hospital.before("freeze")
    plan = hospital.data("plan", name="own", request=None, terms=terms("models: [a, b]").to_json())
    plan = kinds.apply(study, hospital.signed(plan))
    first, second = (
        kinds.apply(study, hospital.signed(hospital.data("freeze", name=name, plan=plan.hash))).hash for name in "ab"
    )
    refused("look-omits-a-model", study, hospital.data("look", plan=plan.hash, freeze=first, freezes=[first]))
    check(study, hospital.data("look", plan=plan.hash, freeze=first, freezes=[first, second]))


def test_a_model_that_gave_its_calls_gives_no_others(hospital):
    study = hospital.before("answer")
    look = kinds.apply(study, hospital.signed(hospital.data("look", number=1)))
    check(study, hospital.data("commit", look=look.hash))
    refused("model-has-called", study, hospital.data("commit", look=look.hash, calls=NOBODY))


def test_an_author_has_a_name_a_key_and_a_budget_of_their_own(hospital):
    study = hospital.before("author")
    refused("party-name-invalid", study, hospital.data("author", name="-x"))
    refused("author-allowance-too-low", study, hospital.data("author", looks=0))
    refused("author-allowance-too-low", study, hospital.data("author", failures=0))
    refused("author-is-self", study, hospital.data("author", key=hospital.key))
    refused("author-taken", hospital.whole, hospital.data("author", name="south"))
    refused("author-taken", hospital.whole, hospital.data("author", name="NORTH", key=NOBODY))


def test_an_offer_is_of_a_sealed_set_and_hides_no_look(hospital):
    refused("offered-set-not-sealed", hospital.before("offer", release(hospital)), hospital.data("offer"))
    refused("offer-omits-a-look", hospital.whole, hospital.data("offer"))


def test_a_request_is_heard_once_from_an_added_author_under_an_offer(hospital, north):
    def request(**changes):
        return hospital.data("request", header=SignedEntry.of(north.signed(north.data("submit", **changes))))

    study = hospital.before("request")
    check(study, request())
    refused("request-not-signed", study, request(author=hospital.key))
    refused("request-for-another-site", study, request(custodian=NOBODY))
    refused("offer-unknown", study, request(offer=NOBODY))
    refused("request-too-large", study, request(size=hospital.data("offer").terms.request_size + 1))
    refused("author-unknown", hospital.before("author"), request())
    refused("author-removed", hospital.before("request", AuthorRemoved("north")), request())
    refused("request-recorded-twice", hospital.whole, hospital.data("request"))


def test_a_request_waits_in_vain_once_its_author_or_its_offer_is_gone(hospital):
    offer = hospital.data("offer")
    changes = {
        "author-removed-while-waiting": AuthorRemoved("north"),
        "author-budget-used": hospital.data("author", looks=0),
        "author-failures-used": hospital.data("author", failures=0),
        "offered-set-released": release(hospital),
        "offer-superseded": replace(offer, terms=replace(offer.terms, seconds=1)),
    }
    for cause, change in changes.items():
        refused(cause, hospital.before("look", change), hospital.data("look"))


def test_a_second_request_gets_no_look_that_its_plan_or_its_model_has_had(hospital):
    for name, cause in (("external", "request-plan-looks-used"), ("other", "request-look-not-allowed")):
        study = hospital.before("answer", hospital.data("author", looks=5))
        request = kinds.apply(study, hospital.signed(hospital.data("request")))
        plan = hospital.data("plan", name=request.qualified(name), request=request.hash)
        plan = kinds.apply(study, hospital.signed(plan))
        freeze = hospital.data("freeze", name=request.qualified("v1"), plan=plan.hash)
        freeze = kinds.apply(study, hospital.signed(freeze))
        refused(cause, study, hospital.data("look", plan=plan.hash, freeze=freeze.hash, number=1))


def test_an_authors_plan_and_freezes_serve_their_request_alone(hospital):
    refused("request-not-accepted", hospital.before("plan"), hospital.data("plan", request=None))
    refused("request-not-accepted", hospital.before("look"), hospital.data("freeze", name="north/1/v2"))
    refused("request-has-looked", hospital.before("look"), hospital.data("look", sandbox=None))
    refused("request-has-looked", hospital.before("commit"), hospital.data("look", number=1))
    study = hospital.before("look", hospital.data("plan", name="own", request=None))
    refused("request-freezes-apart", study, hospital.data("look", plan=study.plan("own").hash))


def test_an_answer_is_given_once_and_says_what_happened(hospital):
    refused("answer-out-of-turn", hospital.whole, hospital.data("answer"))
    refused("answer-out-of-turn", hospital.before("commit"), hospital.data("answer", standing=None, failure="model"))
    study = hospital.before("answer")
    refused("answer-misstates-history", study, hospital.data("answer", standing="adaptive"))
    refused("answer-misstates-history", study, hospital.data("answer", other_looks=1))
    refused("answer-misstates-result", study, hospital.data("answer", refusal=Refusal("declined", "No.")))
    refused("answer-misstates-result", hospital.before("look"), hospital.data("answer", standing=None))


def test_a_request_asks_no_more_than_the_offer(hospital, north, monkeypatch):
    offered = hospital.data("offer").terms

    def too_much(code, cause, offered=offered, plan="title: Plain", **changes):
        with pytest.raises(custody_rules.RequestRefusedError, match=cause) as caught:
            freeze = north.data("freeze", **changes)
            offer = hospital.data("offer", terms=offered)
            custody_rules.within_the_offer(offer, hospital.whole.set("sealed"), terms(plan), [freeze], [])
        assert caught.value.code == code

    too_much("too-many-freezes", "has 2 freezes", replace(offered, freezes=1), "models: [a, b]")
    too_much("subgroups-not-offered", "subgroups by 'ward'", plan="by: [ward]")
    too_much("column-not-offered", "`describe` names 'ward'", plan="describe: [ward]")
    too_much("column-not-offered", "`adjust` names 'ward'", plan="adjust: [ward]")
    too_much("freeze-needs-network", "--network", network=True)
    too_much("freeze-needs-network", "--secret", secrets=["TOKEN"])
    too_much("freeze-too-large", "unpacks to more", replace(offered, request_size=1))
    too_much("command-invalid", "cannot be started", command=["python", "\0"])
    too_much("too-many-classes", "classes that the set lacks", classes=[f"class{at}" for at in range(33)])
    monkeypatch.setattr(custody_rules, "MOST_FILES", 0)
    too_much("too-many-files", "in an archive")


def test_a_site_is_added_only_with_an_offer_that_could_be_true(hospital, north):
    honest = north.data("site").offer

    def site(kind, **changes):
        return north.data("site", offer=hospital.excerpt(honest, kind, **changes))

    study = north.before("site")
    check(study, site("offer"))
    refused("offer-task-unknown", study, site("seal", task="divination"))
    refused("offer-impossible", study, site("offer", looks=-1))
    refused("offer-file-invalid", study, site("offer", files={"../escape": NOBODY}))
    refused("site-is-self", hospital.whole, north.data("site"))
    refused("site-taken", north.whole, north.data("site", name="again"))
    refused("offer-renames-a-set", north.whole, site("seal", budget=7))
    refused("checkpoint-disagrees", north.whole, site("offer", looks=7))


def test_a_submission_names_its_parties_and_counts_as_a_look(north):
    refused("submission-incomplete", north.before("submit"), north.data("submit", author=NOBODY))
    refused("model-has-looked", north.whole, north.data("submit"))


def test_a_receipt_answers_just_the_request_that_was_sent(hospital, north):
    honest = north.data("receipt").receipt

    def receipt(kind, **changes):
        return north.data("receipt", receipt=hospital.excerpt(honest, kind, **changes))

    study = north.before("receipt")
    check(study, receipt("answer"))
    refused("receipt-differs", north.whole, north.data("receipt"))
    refused("receipt-of-another-look", study, receipt("freeze", command=["other"]))
    refused("receipt-reuses-a-number", study, receipt("look", number=-1))
    refused("impossible-result", study, receipt("result", n=61))
    other = kinds.apply(study, north.signed(north.data("submit", size=1)))
    refused("receipt-for-another-request", study, north.data("receipt", submission=other.hash))
    other.site.data = replace(other.site.data, offer=replace(other.site.data.offer, key=NOBODY))
    refused("receipt-not-signed", study, north.data("receipt", submission=other.hash))


class Later(History):
    """The same, where a kind means its last entry."""

    def entry(self, kind):
        return next(entry for entry in reversed(self.whole.entries) if entry.kind == kind)


@pytest.fixture(scope="module")
def rescored_sides(tmp_path_factory, driver):
    """After a look come a correction, a new offer and a rescoring."""
    root = tmp_path_factory.mktemp("rescored")
    hospital = custodian(driver, root)
    north = author(driver, root, hospital).ready()
    north.exchange(hospital)
    hospital("correct", "sealed", write_table(root / "mended.csv", patients()[:-1]), "--reason", "One withdrew.")
    hospital("offer", "sealed", "-o", hospital.offer)
    north("site", "add", "hospital", hospital.offer)
    north("rescore", "hospital/sealed:0", "--reason", "It was corrected.", "-o", north.request)
    hospital("accept", north.request, "-o", north.receipt)
    north("receive", north.receipt)
    return Later(hospital), Later(north)


def test_a_correction_hides_nothing_of_its_set(rescored_sides):
    hospital, _ = rescored_sides
    honest = hospital.data("correction")
    study = hospital.before("correction")
    check(study, honest)
    shared = [payloads.Share(NOBODY, 1, 0)]
    for cause, changes in {
        "correction-of-another-set": {"name": "other"},
        "correction-adds-samples": {"samples": 61},
        "correction-hides-overlap": {"shares": shared},
    }.items():
        refused(cause, study, replace(honest, corrected=replace(honest.corrected, **changes)))
    refused("request-under-way", hospital.before("answer"), honest)


def test_a_rescoring_is_of_the_look_that_was_asked_for(rescored_sides):
    hospital, north = rescored_sides
    honest = hospital.data("look")
    study = hospital.before("look")
    check(study, honest)
    refused("look-not-as-requested", study, replace(honest, rescores=None))
    refused("rescoring-needs-reason", study, replace(honest, reason=" "))

    request = study.requests[-1]
    with pytest.raises(LedgerError, match="its author has not had"):
        custody_rules.rescored_for(study, request.author, NOBODY)
    first = study.looks[0]
    other = kinds.apply(study, hospital.signed(hospital.data("seal", name="other"), len(study.entries)))
    own_plan = kinds.apply(study, hospital.signed(hospital.data("plan", name="own", request=None)))
    own = kinds.apply(study, hospital.signed(hospital.data("freeze", name="own", plan=own_plan.hash)))
    refused("rescoring-at-another-set", study, replace(honest, set=other.hash, plan=own_plan.hash, freeze=own.hash))
    first.set = other
    refused("request-for-another-set", study, honest)

    study = hospital.before("look")
    study.looks[0].corrections = 1
    with pytest.raises(custody_rules.RequestRefusedError, match="under the same plan") as caught:
        custody_rules.may_look_for(study, study.requests[-1], hospital.whole.looks[-1].lineup)
    assert caught.value.code == "rescoring-not-allowed"

    forged = hospital.excerpt(north.data("receipt").receipt, "look", rescoring=0)
    refused("receipt-rescores-another-look", north.before("receipt"), north.data("receipt", receipt=forged))


def test_an_allowance_of_rescorings_is_not_negative_and_a_sealed_set_has_no_rehearsal(hospital):
    refused("rescorings-negative", hospital.before("author"), hospital.data("author", rescorings=-1))
    refused("rehearsal-not-first", hospital.whole, payloads.ModelRehearsed(hospital.entry("seal").hash))
