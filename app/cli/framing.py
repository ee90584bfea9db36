"""Bounds a request's head. httptools keeps all of it, however long, before the app sees anything."""

from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol

HEAD_BYTES_MAX = 128 * 1024


class BoundedHead(HttpToolsProtocol):
    # Since the last piece of body, so a chunked body's trailers are bounded too.
    _head_bytes = 0

    def data_received(self, data: bytes) -> None:
        self._head_bytes += len(data)
        super().data_received(data)
        if self._head_bytes > HEAD_BYTES_MAX and not self.transport.is_closing():
            self.send_400_response(f"A request's URL and headers may be at most {HEAD_BYTES_MAX // 1024} KB.")

    def on_body(self, body: bytes) -> None:
        self._head_bytes = 0
        super().on_body(body)

    def on_message_complete(self) -> None:
        self._head_bytes = 0
        super().on_message_complete()
