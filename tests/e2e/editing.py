"""What the tests of read_workspace and edit_workspace share."""

import re

from toolbox import Tools


def numbered(count):
    return "".join(f"line {number}\n" for number in range(1, count + 1)).encode()


def rows_of(text):
    return {int(number): row for number, row in re.findall(r"^(\d+):(.*)$", text, re.MULTILINE)}


def header_of(text):
    return re.search(r"^\[.*#[0-9A-F]{4}\]$", text, re.MULTILINE).group()


class Editor(Tools):
    """A session whose calls share one turn, if it has begun one, and so cost no commit each."""

    turn = None

    @property
    def within(self):
        return {"turn": self.turn} if self.turn else {}

    def call(self, tool, arguments, **query):
        return super().call(tool, arguments, **self.within, **query)

    def put(self, path, data):
        assert self.file("PUT", path, data, **self.within).status in (200, 201)

    def get(self, path):
        return self.read(path, **self.within)

    def shell(self, code):
        return self.output(code, **self.within)

    def show(self, path, lines=None):
        return self.text("read_workspace", {"path": path, "range": lines})

    def seen(self, path, data, lines=None):
        """Writes the file, reads it, and returns its header."""
        self.put(path, data)
        return header_of(self.show(path, lines))

    def patch(self, *rows):
        return self.text("edit_workspace", {"patch": "\n".join(rows)})

    def refused(self, *rows):
        text = self.failure("edit_workspace", {"patch": "\n".join(rows)})
        assert text.startswith("Nothing was changed"), text
        return text

    def replace(self, path, old, new):
        return self.call("edit_workspace", {"path": path, "old": old, "new": new})

    @property
    def blob(self):
        key = self.record["id"].ljust(32, "0")
        return self.service.state / "data/blobs" / key[:2] / key


def editor_in_turn(service):
    editor = Editor(service)
    editor.turn = editor.begin()["turn"]
    yield editor
    editor.request("DELETE")
