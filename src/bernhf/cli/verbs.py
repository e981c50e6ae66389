"""The verbs, in the order of `--help`. A command imports only the module of its own."""

# One line per verb: "module:function" within bernhf.cli, and the panel of `--help`.
# The function may also be a typer.Typer, for a verb with commands of its own.
VERBS: dict[str, tuple[str, str]] = {
    "validate": ("overview:validate", "Workspaces"),
    "inspect": ("overview:inspect", "Workspaces"),
    # The end of the table.
}
