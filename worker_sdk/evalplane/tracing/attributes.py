"""The names of the span attributes that more than one module needs."""

RUN_TRACE_ID = "evalplane.run.trace_id"
GRADING = "evalplane.run.grading"
SUBJECT = "evalplane.subject"

INPUT = "evalplane.input"
OUTPUT = "evalplane.output"
INPUT_MESSAGES = "gen_ai.input.messages"
OUTPUT_MESSAGES = "gen_ai.output.messages"
TOOL_ARGUMENTS = "gen_ai.tool.call.arguments"
TOOL_RESULT = "gen_ai.tool.call.result"

# Prefixes of what is left out when content is not captured, instrumentations' names included.
CONTENT = (
    INPUT,
    OUTPUT,
    INPUT_MESSAGES,
    OUTPUT_MESSAGES,
    TOOL_ARGUMENTS,
    TOOL_RESULT,
    "gen_ai.system_instructions",
    "gen_ai.prompt",
    "gen_ai.completion",
    "input.value",
    "output.value",
    "llm.input_messages",
    "llm.output_messages",
)

# Prefixes of all that is kept of a span which may be a holdout run's.
OUTLINE = (
    SUBJECT,
    "evalplane.version",
    "evalplane.step",
    "evalplane.withheld",
    "session.id",
    "error.type",
    "gen_ai.operation.name",
    "gen_ai.provider.name",
    "gen_ai.request.model",
    "gen_ai.response.model",
    "gen_ai.response.id",
    "gen_ai.usage.",
    "llm.model_name",
    "llm.token_count.",
)
