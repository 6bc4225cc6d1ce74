"""The names of the span attributes that more than one module needs."""

RUN_TRACE_ID = "evalplane.run.trace_id"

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
