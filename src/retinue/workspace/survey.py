"""Reading a working tree's files into an index, and storing them as a tree."""

from msgspec import Struct

from retinue.workspace.git import Git, nul_separated


class Survey(Struct):
    """How a working tree differs from an index."""

    changed: list[str] = []
    deleted: list[str] = []
    ignored_folders: list[str] = []
    ignored_files: list[str] = []
    repositories: list[str] = []

    @classmethod
    def of(cls, git: Git) -> "Survey":
        survey = cls()
        options = "--porcelain", "-z", "-uall", "--no-renames", "--ignore-submodules=all", "--ignored=matching"
        for entry in git.fields("status", *options):
            code = entry[:2]
            path = entry[3:]
            if path.endswith("/") and code == "!!":
                survey.ignored_folders.append(path[:-1])
            elif path.endswith("/"):
                survey.repositories.append(path[:-1])
            elif code == " D" or (code[1] == "D" and code[0] not in "UD"):
                survey.deleted.append(path)
            elif code == "!!":
                survey.ignored_files.append(path)
            elif code[1] != " ":
                survey.changed.append(path)
        return survey

    def write_tree(self, git: Git) -> str:
        """Bring the index up to date, and store it as a tree."""
        if self.deleted:
            git.raw("update-index", "-z", "--force-remove", "--stdin", stdin=nul_separated(self.deleted))
        if self.changed:
            git.raw(
                "update-index", "-z", "--add", "--remove", "--replace", "--stdin", stdin=nul_separated(self.changed)
            )
        return git.line("write-tree")
