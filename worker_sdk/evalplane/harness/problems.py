"""pydantic's findings, as one line that names each field."""

from pydantic import ValidationError

from evalplane.free_text import quoted

_MOST_PROBLEMS = 5


def name_problems(error: ValidationError) -> str:
    lines = []
    for problem in error.errors()[:_MOST_PROBLEMS]:
        field = ".".join(map(str, problem["loc"]))
        what = {
            "missing": "is missing",
            "extra_forbidden": "is not a known field",
            "model_type": "must be an object",
        }.get(problem["type"], f"is wrong ({problem['msg']})")
        lines.append(f"{quoted(field) if field else 'it'} {what}")
    return "; ".join(lines)
