"""The headers by which a kubeconfig's user acts as another."""

from urllib.parse import quote

from gpucert.kube.objects import Obj


def headers(user: Obj) -> tuple[tuple[str, str], ...]:
    """Raises ValueError rather than drop a field, which would leave the run with more rights than were meant."""
    if not user.get("as"):
        if stray := next((key for key in ("as-uid", "as-groups", "as-user-extra") if user.get(key)), None):
            raise ValueError(f"'{stray}' needs 'as', the user to act as")
        return ()
    extra = user.get("as-user-extra") or {}
    if not isinstance(extra, dict):
        raise ValueError("'as-user-extra' must hold keys, each with a list")
    fields = [
        ("as", "User", [user["as"]]),
        ("as-uid", "Uid", [user["as-uid"]] if user.get("as-uid") else []),
        ("as-groups", "Group", user.get("as-groups") or []),
        *(("as-user-extra", f"Extra-{quote(str(key), safe='')}", values or []) for key, values in extra.items()),
    ]
    for key, _, values in fields:
        if not isinstance(values, list):
            raise ValueError(f"'{key}' needs a list")
        if not all(isinstance(each, str) and each.isprintable() for each in values):
            raise ValueError(f"each value of '{key}' must be one line of text")
    return tuple((f"Impersonate-{name}", each) for _, name, values in fields for each in values)
