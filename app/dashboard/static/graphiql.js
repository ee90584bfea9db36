// GraphiQL's dialogs look for the page's nonce under this name.
window.__webpack_nonce__ = document.currentScript.nonce;

const root = document.getElementById("graphiql");

// The key stays in its box: it is never written to the browser's storage or to a URL.
async function fetcher(request, options) {
  const key = document.getElementById("key").value.trim();
  const headers = new Headers({ "Content-Type": "application/json", Accept: "application/json" });
  if (key) headers.set("Authorization", `Bearer ${key}`);
  for (const [name, value] of Object.entries(options?.headers ?? {})) headers.set(name, value);
  // For a moment after a change of tab, GraphiQL still names the last tab's operation.
  if (!request.query.includes(request.operationName)) delete request.operationName;
  const response = await fetch("/graphql", { method: "POST", headers, body: JSON.stringify(request) });
  return response.json();
}

ReactDOM.createRoot(root).render(
  React.createElement(GraphiQL, {
    fetcher,
    defaultTabs: JSON.parse(root.dataset.tabs),
    defaultEditorToolsVisibility: "variables",
    shouldPersistHeaders: false,
  }),
);
