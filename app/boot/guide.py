"""The agent's manual, in topics short enough to read in the middle of a task."""

import tomllib
from importlib.resources import files
from typing import Annotated

from app.core.inputs import Label, about
from app.core.operation import ANYONE, operation
from app.core.viewer import Viewer
from app.core.views import View

TOPICS: dict[str, str] = tomllib.loads(files("app.boot").joinpath("guide.toml").read_text("utf-8"))
OVERVIEW = "overview"


class Guide(View):
    """One topic of the agent's manual."""

    topic: str
    """The topic. One that is not known gives the overview."""
    text: str
    """What there is to know."""
    topics: list[str]
    """Every topic."""


@operation(by=ANYONE, read_only=True)
async def guide(
    viewer: Viewer,
    *,
    topic: Annotated[Label, about(f"One of {', '.join(TOPICS)}; or a tool's name.")] = OVERVIEW,
) -> Guide:
    """How to use your memory. Start with no topic."""
    wanted = topic.strip().lower()
    mentioning = (name for name, text in TOPICS.items() if name != OVERVIEW and wanted in text.lower())
    name = wanted if wanted in TOPICS else next(mentioning, OVERVIEW)
    return Guide(topic=name, text=TOPICS[name].strip(), topics=list(TOPICS))
