"""The monthly review: its figures, decisions, patch, sign-off and exports."""

from typing import Annotated

from fastapi import APIRouter, Path, Response

from tierwatch.api.reviews import (
    Closing,
    DecisionRequest,
    ExportFormat,
    Patch,
    Review,
    ReviewDecision,
    Signature,
)
from tierwatch_alerts.drift.months import Month
from tierwatch_alerts.notify.links import Addresses
from tierwatch_alerts.review.decisions import DecisionStore
from tierwatch_alerts.review.export import MEDIA_TYPES, export
from tierwatch_alerts.review.patch import RunBacktest, make_patch
from tierwatch_alerts.review.signing import Reviews
from tierwatch_collector.interface import CallFeed, Decider, Permission, PolicySource, Text, needs

MonthName = Annotated[
    str, Path(description="YYYY-MM, in the policy's time zone.", examples=["2026-03"])
]


def review_routes(
    reviews: Reviews,
    decisions: DecisionStore,
    policies: PolicySource,
    calls: CallFeed,
    backtest: RunBacktest,
    addresses: Addresses,
) -> APIRouter:
    router = APIRouter(
        prefix="/api/v1/reviews", tags=["Reviews"], dependencies=[needs(Permission.READ)]
    )

    def parsed(month: str) -> Month:
        return Month.parse(month, policies.current.policy.timezone)

    @router.get("/{month}")
    def review(month: MonthName, live: bool = False) -> Review:
        """A signed month gives what was signed, with amendments. `live` gives today's figures."""
        return reviews.get(parsed(month), live=live)

    @router.get(
        "/{month}/export",
        response_class=Response,
        responses={200: {"content": {each: {} for each in MEDIA_TYPES.values()}}},
    )
    def exported(month: MonthName, format: ExportFormat = "html") -> Response:
        dashboard = policies.current.policy.alerting.dashboard_url or addresses.dashboard
        text = export(reviews.get(parsed(month)), format, dashboard)
        disposition = f'attachment; filename="tierwatch-review-{month}.{format}"'
        return Response(
            text, media_type=MEDIA_TYPES[format], headers={"Content-Disposition": disposition}
        )

    @router.post("/{month}/decisions")
    def decide(month: MonthName, request: DecisionRequest, caller: Decider) -> ReviewDecision:
        return decisions.record(parsed(month), request, caller.name)

    @router.post("/decisions/{decision_id}/close")
    def close(decision_id: Text, closing: Closing, caller: Decider) -> ReviewDecision:
        """Marks a follow-up as carried out, or withdraws any decision."""
        return decisions.close(decision_id, closing, caller.name)

    @router.get("/{month}/patch")
    def patch(month: MonthName) -> Patch:
        """A patch for the tier decisions, up to this month, that are not yet in the policy."""
        calls.wait()
        so_far = [d for d in decisions.all() if d.month <= month]
        return make_patch(policies, backtest, parsed(month), so_far)

    @router.post("/{month}/sign-off")
    def sign(month: MonthName, signature: Signature, caller: Decider) -> Review:
        return reviews.sign(parsed(month), signature, caller.name)

    @router.post("/{month}/amendments")
    def amend(month: MonthName, signature: Signature, caller: Decider) -> Review:
        """`digest` is the pending amendment's, or the latest on record if none is pending."""
        return reviews.amend(parsed(month), signature, caller.name)

    return router
