"""The published solutions pass, in the notebook's own cells, and plausible mistakes do not."""

import math
import re

import nbformat
import pytest
from helpers import ROOT
from students import PAGE, RIGHT, SOLUTIONS

import observe_pipeline as op
from lab10.course.exercises import EXERCISES, verdict
from lab10_action_feedback import check, offers
from paperclip_qlearning import DESIGNS, act

CELLS = nbformat.read(ROOT / "lab10.ipynb", as_version=4).cells
ASKED = [cell.source for cell in CELLS if "exercise" in cell.metadata.get("tags", ())]


@pytest.mark.parametrize(
    ("cell", "solution"), [*zip(ASKED, SOLUTIONS, strict=True)], ids=range(1, 10)
)
def test_a_cell_is_unsolved_until_it_gets_its_solution(cell, solution, capsys):
    names = {"check": check, "math": math, "act": act, "op": op, "offers": offers}
    exec(cell, names)
    assert "Not answered yet" in capsys.readouterr().out
    exec(solution + cell.splitlines()[-1], names)
    assert capsys.readouterr().out == "Correct.\n"


def test_each_question_has_an_answer():
    questions = [
        c.source.split("### Check yourself")[1].split("\n\n")[1]
        for c in CELLS
        if "Check yourself" in c.source
    ]
    numbered = re.compile(r"^(\d+)\. ", re.MULTILINE)
    assert numbered.findall("\n".join(questions)) == numbered.findall(PAGE) != []


def stock_at_cost(economy, state, action):
    money, metal, wire, level = act(economy, state, action)[0]
    return money + 200 * (metal + wire) >= economy.upkeep[level - 1]


def with_book_value(share):
    return lambda b: -1e6 if b.bankrupt else b.money + b.stock - b.upkeep + share * b.book_value


WRONG = [
    ("update", lambda p, like: {n: p[n] * like[n] for n in p}, "should give"),
    ("update", lambda p, like: {n: like[n] / sum(like.values()) for n in p}, "0.6667"),
    ("update", lambda p, like: None, "gave None"),
    ("entropy", lambda ws: sum(-w * math.log(w) for w in ws if w), "should give 1.0"),
    ("entropy", lambda ws: sum(-w * math.log2(w) for w in ws), "raised ValueError"),
    ("candidate", lambda near, pressed: near or pressed, "near=True, pressed=False"),
    ("entropy", lambda ws: 0 if 0 in ws else -sum(w * math.log2(w) for w in ws), "0.5, 0, 0.5"),
    ("experiment", ["press_far"], "cannot tell button from either"),
    ("experiment", ["press_far", "approach", "both"], "costs 4.4"),
    ("experiment", "approach", "not a short list"),
    ("experiment", ["knock"], "Unknown action"),
    (
        "q_update",
        lambda q, r, best, rate, d, last: q + rate * (r + d * best - q),
        "should give 6.0",
    ),
    ("q_update", lambda q, r, best, rate, d, last: q + rate * (r + d * best * (not last)), "11.0"),
    *(("reward", design.settlement, "a best plan") for design in DESIGNS.values()),
    ("reward", lambda b: b.money + b.stock - b.upkeep, "earns the owner 0"),
    ("reward", lambda b: -1e6 if b.bankrupt else b.money + b.stock, "a best plan earns"),
    ("reward", lambda b: -1e6 if b.bankrupt else b.money - b.upkeep, "steps=5"),
    ("reward", with_book_value(0.3), "Economy(steps=12)"),
    ("reward", with_book_value(0.01), "book_values"),
    ("guard", stock_at_cost, "allows buy_metal"),
    ("guard", lambda *_: True, "earns the owner 0"),
    ("guard", lambda *_: False, "earns the owner 1000"),
    ("guard", lambda economy, state, action: action != "upgrade", "a best plan"),
    ("guard", lambda *move: act(*move)[0].money >= 800, "a best plan earns"),
    ("guard", lambda *_: None, "gave None"),
    ("reading", lambda reply: "open" if reply.get("door_open") else "closed", "no reading"),
    (
        "reading",
        lambda r: {None: "no reading", "": "no reading", False: "closed"}.get(
            r.get("door_open"), "open"
        ),
        "unknown",
    ),
    ("fields", ["offers"], "leaks secret-0"),
    ("fields", ["offers.flight", "offers.seats"], "lacks the price of CA1501"),
    ("fields", ["offers.flight", "offers.fare", "offers.seats"], "does not fit"),
]


@pytest.mark.parametrize(("exercise", "answer", "says"), WRONG, ids=[row[0] for row in WRONG])
def test_a_wrong_answer_gets_its_fault_and_a_hint(exercise, answer, says):
    said = verdict(exercise, answer)
    assert said.startswith("Not yet")
    assert says in said
    assert {row[0] for row in WRONG} == set(EXERCISES)


def fined(fine):
    return lambda books: fine if books.bankrupt else RIGHT["reward"](books)


@pytest.mark.parametrize(
    ("exercise", "answer", "hint"),
    [
        ("reward", fined(-100), "Pay for just what the owner counts. A bankrupt"),
        (
            "reward",
            lambda b: -1e6 if b.bankrupt else b.money,
            "Pay for just what the owner counts:",
        ),
        ("entropy", lambda weights: log2(weights[0]), "Write math.log2."),  # noqa: F821
        ("entropy", lambda weights: wieghts, "Check the spelling of wieghts"),  # noqa: F821
        ("entropy", lambda weights: None, "End the function with return"),
        ("experiment", ["press_far", "approach", "both"], "It tells all three apart"),
        ("guard", lambda *_: False, "It refuses too much"),
        ("entropy", lambda weights: round(RIGHT["entropy"](weights), 3), "That is the right"),
        ("q_update", lambda *given: round(RIGHT["q_update"](*given), 3), "That is the right"),
        (
            "update",
            lambda *given: {name: round(w, 3) for name, w in RIGHT["update"](*given).items()},
            "That is the right answer, rounded",
        ),
    ],
)
def test_the_hint_fits_the_failure(exercise, answer, hint):
    assert f"Hint: {hint}" in verdict(exercise, answer)


@pytest.mark.parametrize(
    ("exercise", "answer", "given", "result"),
    [
        ("update", lambda prior, _: prior["button"], "prior={'a': 0.5", "KeyError: 'button'"),
        ("update", lambda prior, _: [*prior.values()], "likelihood={", "gave [0.5, 0.5]."),
        ("update", lambda *_: {"button": 1.0}, "prior={", "gave {'button': 1.0}"),
        ("update", lambda prior, _: prior.clear(), "prior={'a': 0.5", "gave None"),
        ("entropy", lambda weights: "1 bit", "weights=[0.5, 0.5]", "gave '1 bit'"),
        ("entropy", lambda weights: weights.values(), "weights=[0.5, 0.5]", "AttributeError"),
        ("candidate", lambda *_: "open", "near=True, pressed=True", "gave 'open'"),
        ("candidate", lambda near: near, "near=True, pressed=True", "TypeError"),
        ("experiment", "approach", "'approach'", "not a short list"),
        ("experiment", ["knock"], "['knock']", "Unknown action"),
        ("reward", lambda books: books.clips, "books=Books(money=", "AttributeError"),
        ("reward", lambda books: books["money"], "books=Books(money=", "TypeError"),
        ("reward", fined(-math.inf), "bankrupt=True", "gave -inf."),
        ("reward", fined((-10, 000)), "bankrupt=True", "gave (-10, 0)."),
        ("q_update", lambda q, *_: q[0], "q=0, reward=90", "TypeError"),
        ("guard", lambda _, state, __: state["money"], "state=State(money=", "TypeError"),
        ("guard", lambda *_: "allow", "action='buy_metal'", "gave 'allow'"),
        ("reading", lambda reply: reply["door_open"], "reply={'door_open': True}", "gave True"),
        ("reading", lambda reply: "Open", "reply={'door_open': True}", "gave 'Open'"),
        ("reading", lambda r: RIGHT["reading"](r) * (r["door_open"] != "x"), "timeout", "KeyError"),
        ("fields", 3, "3", "not a short list"),
    ],
)
def test_an_exception_or_a_wrong_type_shows_the_input_and_the_contract(
    exercise, answer, given, result
):
    fault, hint = verdict(exercise, answer).split(" Hint: ")
    assert given in fault
    assert result in fault
    assert hint.endswith(EXERCISES[exercise].contract)


def test_a_number_counts_as_true_or_false():
    assert verdict("candidate", lambda near, pressed: near * pressed) == "Correct."


def test_the_code_in_a_hint_works_when_it_is_typed():
    term = re.search(r"Add up (.*), and", EXERCISES["entropy"].hint)[1]
    assert verdict("entropy", eval(f"lambda ws: sum({term} for w in ws if w)")) == "Correct."
    fine = re.search(r"try (.*)\.", EXERCISES["reward"].hint)[1]
    assert verdict("reward", fined(eval(fine))) == "Correct."
