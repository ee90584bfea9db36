"""The one table behind MCP, REST and OpenAPI."""

from app.tools import accounts, billing, memories, protection, transfer

# A tool's first row gives its default action.
DOORS = [*accounts.DOORS, *memories.DOORS, *protection.DOORS, *transfer.DOORS, *billing.DOORS]
