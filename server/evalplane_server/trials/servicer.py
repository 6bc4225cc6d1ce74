from evalplane.v1 import feedback_pb2 as pb
from evalplane_server.access import Caller, Role, allow
from evalplane_server.db import Database
from evalplane_server.db.grouping import Grouping
from evalplane_server.trials import feedback


class FeedbackServicer:
    service = pb.DESCRIPTOR.services_by_name["FeedbackService"]

    def __init__(self, db: Database) -> None:
        self._db = db
        self._sending = Grouping(db.write, feedback.send)

    @allow(Role.APP)
    async def SendFeedback(
        self, request: pb.SendFeedbackRequest, caller: Caller
    ) -> pb.SendFeedbackResponse:
        stored = await self._sending.ask(
            (caller.project_id, request.target.subject), feedback.checked(request)
        )
        return pb.SendFeedbackResponse(feedback=stored)

    @allow(Role.APP)
    async def RetractFeedback(
        self, request: pb.RetractFeedbackRequest, caller: Caller
    ) -> pb.RetractFeedbackResponse:
        await self._db.write(feedback.retract, caller.project_id, request)
        return pb.RetractFeedbackResponse()

    @allow(Role.PROPOSER)
    async def ListFeedback(
        self, request: pb.ListFeedbackRequest, caller: Caller
    ) -> pb.ListFeedbackResponse:
        return await self._db.read(feedback.list_feedback, caller.project_id, request)
