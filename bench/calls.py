"""The two hot operations, as each interface spells them."""

from collections.abc import Callable

from bench.harness import Client

REMEMBER = "mutation($input: RememberInput!) { remember(input: $input) { memory { id } } }"
RECALL = (
    "query($query: String!) { recall(query: $query) { relevance memory { id content type occurredAt } } }"
)

Call = Callable[[Client, str], object]

remember: dict[str, Call] = {
    "GraphQL": lambda client, text: client.graphql(REMEMBER, input={"type": "EPISODIC", "content": text}),
    "REST": lambda client, text: client.rest("POST", "/memories", type="episodic", content=text),
    "MCP": lambda client, text: client.mcp("revell_remember", type="episodic", content=text),
}
recall: dict[str, Call] = {
    "GraphQL": lambda client, text: client.graphql(RECALL, query=text),
    "REST": lambda client, text: client.rest("POST", "/memories/recall", query=text),
    "MCP": lambda client, text: client.mcp("revell_recall", query=text),
}
