"""A small client for `prespec lsp`, in a process of its own. It shares no code with the server."""

import json
import re
import subprocess
import sys
import threading

URI = "file:///study%20one.prespec"
RICH = {
    "textDocument": {
        "completion": {"completionItem": {"snippetSupport": True, "documentationFormat": ["markdown"]}},
        "hover": {"contentFormat": ["markdown"]},
    }
}
_CODECS = {"utf-8": ("utf-8", 1), "utf-16": ("utf-16-le", 2), "utf-32": ("utf-32-le", 4)}
_PATIENCE = 120


class Client:
    def __init__(self, capabilities=RICH):
        command = [sys.executable, "-m", "prespec", "lsp", "--stdio"]
        self.process = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
        # A server that falls silent would otherwise leave its reader waiting for ever.
        self._watchdog = threading.Timer(_PATIENCE, self.process.kill)
        self._watchdog.daemon = True
        self._watchdog.start()
        self.text, self.version, self._id = "", 0, 0
        answer = self.request("initialize", {"processId": None, "rootUri": None, "capabilities": capabilities})
        self.capabilities = answer["capabilities"]
        self._codec, self._unit = _CODECS[self.capabilities["positionEncoding"]]
        self.notify("initialized", {})

    def __enter__(self):
        return self

    def __exit__(self, *error):
        with self.process:
            self.request("shutdown", None)
            self.notify("exit", None)
        self._watchdog.cancel()
        assert self.process.returncode == 0

    def notify(self, method, params, **more):
        body = json.dumps({"jsonrpc": "2.0", "method": method, "params": params, **more}).encode()
        self.process.stdin.write(b"Content-Length: %d\r\n\r\n%s" % (len(body), body))
        self.process.stdin.flush()

    def request(self, method, params):
        self._id += 1
        self.notify(method, params, id=self._id)
        return self._receive(lambda message: message.get("id") == self._id)["result"]

    def send(self, text):
        self.text, self.version = text, self.version + 1
        document = {"uri": URI, "version": self.version}
        if self.version == 1:
            self.notify("textDocument/didOpen", {"textDocument": document | {"languageId": "prespec", "text": text}})
        else:
            self.notify("textDocument/didChange", {"textDocument": document, "contentChanges": [{"text": text}]})

    def edit(self, text):
        """Replace the document's text, and wait for its diagnostics."""
        self.send(text)
        return self._diagnostics(self.version)

    def close(self):
        self.version = 0
        self.notify("textDocument/didClose", {"textDocument": {"uri": URI}})
        return self._diagnostics(None)

    def ask(self, feature, index=None, **params):
        """A request about the document, at this index into its text."""
        at = {} if index is None else {"position": self.position(index)}
        return self.request(f"textDocument/{feature}", {"textDocument": {"uri": URI}, **at, **params})

    def ask_at_mark(self, feature, marked):
        self.send(marked.replace("‸", ""))
        return self.ask(feature, marked.index("‸"))

    def position(self, index):
        lines = re.split(r"\r\n|\r|\n", self.text[:index])
        return {"line": len(lines) - 1, "character": len(lines[-1].encode(self._codec, "surrogatepass")) // self._unit}

    def index(self, position):
        """Fails unless the position is in the text, between two characters."""
        pieces = re.split(r"(\r\n|\r|\n)", self.text)
        line, size = (
            pieces[2 * position["line"]].encode(self._codec, "surrogatepass"),
            position["character"] * self._unit,
        )
        before = line[:size].decode(self._codec, "surrogatepass")
        assert size <= len(line) and pieces[2 * position["line"]].startswith(before)
        return len("".join(pieces[: 2 * position["line"]]) + before)

    def excerpt(self, span):
        return self.text[self.index(span["start"]) : self.index(span["end"])]

    def applied(self, edit):
        span = edit["range"]
        return self.text[: self.index(span["start"])] + edit["newText"] + self.text[self.index(span["end"]) :]

    def _diagnostics(self, version):
        def is_wanted(message):
            return "diagnostics" in message.get("params", ()) and message["params"].get("version") == version

        return self._receive(is_wanted)["params"]["diagnostics"]

    def _receive(self, is_wanted):
        while True:
            headers = b""
            while (line := self.process.stdout.readline()) != b"\r\n":
                assert line, "the server has stopped"
                headers += line
            message = json.loads(self.process.stdout.read(int(re.search(rb"Content-Length: (\d+)", headers)[1])))
            assert "error" not in message and message.get("method") != "window/showMessage", message
            if is_wanted(message):
                return message
