import pytest

from bench.peer import driver, evidence_recall, reached
from tests.world import Document, Question

DOCUMENTS = [Document("mill", "Mill", "The old mill was rebuilt in 1931 after a flood. It grinds rye.")]
QUESTION = Question("when", "When was the mill rebuilt?", ["1931"], ["mill"])


@pytest.mark.parametrize(
    ("prompt", "expected"),
    [
        ("[3] The old mill was\nrebuilt in **1931**", True),
        ("in 1931 after a flood.", True),
        ("A ferry first sailed in 1931 from the quay.", False),
        ("It grinds rye.", False),
    ],
)
def test_an_answer_counts_only_in_its_own_wording(prompt, expected):
    assert reached(QUESTION, DOCUMENTS, [prompt]) is expected


def test_recall_leaves_out_answers_that_are_not_in_the_text():
    unscorable = Question("is", "Is the mill old?", ["yes"], ["mill"])
    runs = [(QUESTION, [DOCUMENTS[0].text]), (QUESTION, []), (unscorable, [])]
    assert evidence_recall(runs, DOCUMENTS) == 0.5


def test_the_peer_is_kept_to_loopback(monkeypatch):
    monkeypatch.setattr(driver, "refused", [])
    driver.keep_to_loopback("socket.connect", (None, ("127.0.0.12", 80)))
    with pytest.raises(PermissionError):
        driver.keep_to_loopback("socket.connect", (None, ("192.0.2.1", 80)))
    with pytest.raises(PermissionError):
        driver.keep_to_loopback("socket.getaddrinfo", (b"example.invalid", 443))
    assert driver.refused == ["192.0.2.1", "example.invalid"]
