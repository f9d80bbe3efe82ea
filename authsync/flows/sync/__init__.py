"""The one idempotent writer of host configs: plan, then apply.

The plan is also `--dry-run`, and the drift check of `status` and `diagnose`.
"""

from authsync.flows.sync.outcome import FilePlan, Finding, Options, Outcome
from authsync.flows.sync.runner import carried_headers, plan, plan_when_idle, run

__all__ = [
    "FilePlan",
    "Finding",
    "Options",
    "Outcome",
    "carried_headers",
    "plan",
    "plan_when_idle",
    "run",
]
