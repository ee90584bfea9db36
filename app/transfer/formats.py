from app.db.kinds import Kind

FORMAT_NAME = "revell-export"
FORMAT_VERSION = 1


class ImportFormat(Kind):
    """A kind of file or folder that can be imported."""

    REVELL = "revell"
    OPENCLAW = "openclaw"
    HERMES = "hermes"
    CLAUDE_CODE = "claude-code"
    MEM0 = "mem0"
    LETTA = "letta"
    MCP_MEMORY = "mcp-memory"
    MARKDOWN = "markdown"
    MEMORIES = "memories"


class ExportFormat(Kind):
    """JSON Lines holds everything, and can be imported. Markdown is for people, and has no history."""

    JSONL = "jsonl"
    MARKDOWN = "markdown"
