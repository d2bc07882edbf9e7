"""A user's own scenario gets a right verdict whatever is said in it, and its counts can be compared."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scenarios.test_checker import DropsMessages, KeepsSecrets, StoresContext, Unextracted, WritesTwice

from agentcore_repro.fake import Misses
from agentcore_repro.scenarios import Call, Heal, Inject, Restart, Say, Scenario, Turn, play
from agentcore_repro.scenarios.steps import Erase, Extractable, Remember

# Words that are also in stored JSON, in its timestamps, or in each other.
ORDINARY = ["Yes.", "Yes", "2", "73", "2027", "user", "default", "text", "role", "null", '{"a": 1}', "[1]", "question"]


def call(*texts):
    roles = ["user", "assistant"] * len(texts)
    return Call([Turn(roles[index], text, 2 * index, 2 * index + 1) for index, text in enumerate(texts)])


OWN = {
    "said twice": ([Say("Yes."), Say("Yes."), Extractable("Yes.")], ["upstream"], [Unextracted, WritesTwice]),
    "spoken twice": ([call("Yes.", "Sure?", "Yes.", "Yes.")], ["fix-voice-transcripts"], [Unextracted, DropsMessages]),
    "a redacted number": ([Say(), Say("73", redact=True)], ["upstream"], [KeepsSecrets]),
    "a record that is said": ([Remember("Likes tea."), Say("Likes tea.")], ["upstream"], [DropsMessages]),
    "a record within a record": ([Remember("tea"), Remember("green tea"), Say()], [], [StoresContext]),
    "text after a call": ([call("Hi.", "Hello."), Restart(), Say()], [], [DropsMessages]),
    "a call after text": ([Say(), call("Hi.", "Hello.")], ["fix-voice-transcripts"], [DropsMessages, "upstream"]),
    "two calls": ([call("Hi.", "Hello."), call("Hi.", "Again?"), Say()], [], [DropsMessages]),
    "an erased prompt": ([Say("My card is 4111."), Say(), Erase()], [], [KeepsSecrets]),
}


@pytest.mark.parametrize("name", OWN)
def test_right_managers_pass_and_wrong_ones_fail(name):
    steps, right, wrong = OWN[name]
    for manager in ["fixed", *right]:
        assert [each for each in play(Scenario(steps, count=False), manager).found if each.kind != "prompt"] == []
    for manager in wrong:
        assert play(Scenario(steps, count=False), manager).differences


@settings(max_examples=25, deadline=None, derandomize=True, database=None)
@given(st.lists(st.sampled_from(ORDINARY), min_size=5, max_size=5))
def test_no_choice_of_words_fails_a_right_manager(texts):
    record, prompt, reply, secret, spoken = texts
    steps = [Remember(record), Say(prompt, reply), Extractable(prompt), call(spoken, reply), Say(secret, redact=True)]
    assert play(Scenario(steps), "fixed").differences == []


def test_a_turn_is_plotted_as_stored_only_if_it_is():
    def stored(manager):
        return [turn["stored"] for turn in play(Scenario([Say(), Say(), call("2", "2")]), manager).facts["timeline"]]

    assert stored("upstream") == [None, None]
    assert stored("fixed") == [1, 3]


def test_every_run_is_counted_at_the_last_restore():
    steps = [Say(), Inject(miss := Misses(on="agent")), Restart(), Heal(miss), Say(), Say()]
    bad, good = (play(Scenario(steps), manager) for manager in ("upstream", "fixed"))
    assert bad.differences and not good.differences
    assert (bad.unfiltered, bad.expected) == (good.unfiltered, good.expected) == (6, 6)
    assert (bad.held_at, bad.holdings[0].messages) == ("step 3", [])


def test_a_run_that_never_gets_to_its_last_restore_has_no_counts():
    def refuses_the_third(*arguments, made=[], **keywords):  # noqa: B006
        made.append(None)
        if len(made) >= 3:
            raise RuntimeError("no")
        return KeepsSecrets(*arguments, **keywords)

    outcome = play(Scenario([Say(), Restart(), Say()]), refuses_the_third)
    assert outcome.differences and (outcome.restored, outcome.unfiltered, outcome.expected) == (None, None, None)


@pytest.mark.parametrize(
    "scenario",
    [
        Scenario([Say(redact=True), Say(tools=("long", "remember", "lookup"), redact=True)], subclass="encrypts"),
        Scenario([Say(), Say(overflow=True), Say(edit="swap")], summarize=True, subclass="encrypts"),
        Scenario([Erase()], batch_size=2, preload=("hi!", "yo!")),
        Scenario([Say(redact=True), Say(redact=True, edit="clear"), Erase()]),
    ],
    ids=["placeholder", "summary", "preloaded", "erased placeholder"],
)
def test_text_that_no_user_typed_is_not_taken_for_a_leaked_prompt(scenario):
    assert play(scenario, "fixed").differences == []
