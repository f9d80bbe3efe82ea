"""The demo's three tools: one that is safe to probe with, and two that are not."""

from authsync.demo.server.web import Json

NOTES = ("Rotate the staging keys", "Book a room for the review", "Water the office plants")

DEFINITIONS: tuple[Json, ...] = (
    {
        "name": "whoami",
        "description": "Say who is signed in.",
        "inputSchema": {"type": "object", "properties": {}},
        "annotations": {"readOnlyHint": True},
    },
    {
        "name": "search_notes",
        "description": "Find the notes that contain some text.",
        "inputSchema": {
            "type": "object",
            "properties": {"query": {"type": "string", "description": "The text to look for."}},
            "required": ["query"],
        },
        "annotations": {"readOnlyHint": True},
    },
    {
        "name": "delete_notes",
        "description": "Delete all of your notes.",
        "inputSchema": {"type": "object", "properties": {}},
        "annotations": {"readOnlyHint": False, "destructiveHint": True},
    },
)


def text_result(text: str, *, is_error: bool = False) -> Json:
    return {"content": [{"type": "text", "text": text}], "isError": is_error}


class Notebook:
    """Each method is the tool of that name."""

    def __init__(self) -> None:
        self._notes: dict[str, tuple[str, ...]] = {}

    def whoami(self, _arguments: Json, user: str) -> Json:
        return text_result(user)

    def search_notes(self, arguments: Json, user: str) -> Json:
        query = arguments.get("query")
        if not isinstance(query, str):
            return text_result("The argument 'query' is required.", is_error=True)
        found = [note for note in self._notes.get(user, NOTES) if query.lower() in note.lower()]
        return text_result("\n".join(found) or "No notes match.")

    def delete_notes(self, _arguments: Json, user: str) -> Json:
        count = len(self._notes.get(user, NOTES))
        self._notes[user] = ()
        return text_result(f"Deleted {count} notes.")
