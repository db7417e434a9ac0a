"""gpt-researcher, at its defaults, researching in the test world."""

from bench.peer.recall import evidence_recall, reached, wordings
from bench.peer.runner import PeerReport, PeerRun, research, set_up

__all__ = ["PeerReport", "PeerRun", "evidence_recall", "reached", "research", "set_up", "wordings"]
