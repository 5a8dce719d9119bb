"""What calls return. docs/api.md describes the fields."""

import base64
from dataclasses import dataclass, field, fields
from typing import Any, Literal, TypeVar

Json = dict[str, Any]
Language = Literal["python", "javascript", "typescript", "bash"]
T = TypeVar("T")


def build(kind: type[T], data: Json) -> T:
    """Leaves out the fields that a newer service has added."""
    model: Any = kind
    return kind(**{each.name: data[each.name] for each in fields(model) if each.name in data})


@dataclass(frozen=True, kw_only=True)
class Commit:
    committed: bool = False
    commit_error: str | None = None
    sandbox_id: str | None = None
    notices: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class Result:
    """A value, table or plot, in each form that it has."""

    is_main_result: bool = False
    text: str | None = None
    html: str | None = None
    markdown: str | None = None
    latex: str | None = None
    json: str | None = None
    svg: str | None = None
    png: bytes | None = field(default=None, repr=False)
    jpeg: bytes | None = field(default=None, repr=False)
    pdf: bytes | None = field(default=None, repr=False)


@dataclass(frozen=True)
class CellError:
    name: str = ""
    value: str = ""
    traceback: str = ""


@dataclass(frozen=True, kw_only=True)
class Run(Commit):
    """How a cell ended. At the end of a stream it lacks the output that came as events."""

    status: Literal["ok", "error", "timeout", "killed"]
    stdout: str = ""
    stderr: str = ""
    truncated: bool = False
    exit_code: int | None = None
    results: list[Result] = field(default_factory=list)
    error: CellError | None = None
    files: list[str] = field(default_factory=list)
    lost: list[str] = field(default_factory=list)
    downloads: dict[str, bytes] = field(default_factory=dict, repr=False)
    download_errors: list[str] = field(default_factory=list)

    @property
    def text(self) -> str | None:
        """The value of the cell's last expression."""
        return next((each.text for each in self.results if each.is_main_result), None)


@dataclass(frozen=True)
class Queued:
    position: int


@dataclass(frozen=True)
class Output:
    stream: Literal["stdout", "stderr"]
    text: str


Event = Queued | Output | Result | Run


@dataclass(frozen=True)
class SessionInfo:
    name: str
    state: Literal["empty", "running", "parked", "stored", "retired"]
    bytes: int = 0
    turn_open: bool = False
    template: str | None = None
    sandbox_id: str | None = None
    created_at: int = 0
    updated_at: int = 0


@dataclass(frozen=True)
class Entry:
    name: str
    type: Literal["file", "folder", "link", "other"]
    size: int = 0
    mode: int = 0
    modified: int = 0
    target: str | None = None


@dataclass(frozen=True)
class Listing:
    entries: list[Entry]
    truncated: bool


@dataclass(frozen=True, kw_only=True)
class ToolResult(Commit):
    text: str
    is_error: bool
    content: list[Json] = field(default_factory=list)
    structured: Any = None


def read_result(data: Json) -> Result:
    binary = {name: base64.b64decode(data[name]) for name in ("png", "jpeg", "pdf") if name in data}
    return build(Result, data | binary)


def read_run(data: Json) -> Run:
    downloads = data.get("downloads", [])
    parts = {
        "results": [read_result(each) for each in data.get("results", [])],
        "error": build(CellError, data["error"]) if data.get("error") else None,
        "downloads": {each["path"]: base64.b64decode(each["base64"]) for each in downloads},
    }
    return build(Run, data | parts)


def read_listing(data: Json) -> Listing:
    return Listing([build(Entry, each) for each in data["entries"]], data["truncated"])
