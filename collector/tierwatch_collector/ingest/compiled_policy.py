"""A policy, with everything that is built from it."""

from tierwatch.policy.model import Policy, policy_version
from tierwatch_collector.ingest.classification import CallClassifier
from tierwatch_collector.ingest.prices import Prices
from tierwatch_collector.ingest.redaction import ColumnRedactor


class CompiledPolicy:
    def __init__(self, policy: Policy) -> None:
        self.policy = policy
        self.version = policy_version(policy)
        self.redaction = ColumnRedactor(policy.redaction)
        self.call_classifier = CallClassifier(policy, self.redaction)
        self.prices = Prices(policy.prices)
