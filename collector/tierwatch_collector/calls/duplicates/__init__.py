"""The only place that decides whether two reports describe one call, so that it counts once.

- `resent`: an exporter sent the same span again. The second span is dropped.
- `nested`: two sources wrapped one call, so one span is inside the other. They are merged.
- `forwarded`: an adapter and the proxy saw one call, and no link joins them. They are merged.
- `host_logs`: a coding agent logged a call that its hook reported too. They are merged.
- `server_reports`: an MCP server with its own token repeats its client. It is not `outermost`.
- `unlinked`: two calls of one run are the same, but have no parent link. One is `superseded`.
- `usage`: two spans state the tokens of one model call. Only one is `innermost`.

The copies that the library gives to an application are never stored: see `ingest/copies.py`.
When spans are merged, `calls/precedence.py` says which of them each value comes from.
"""
