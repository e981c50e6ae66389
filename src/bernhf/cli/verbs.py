"""The verbs, in the order of `--help`. A command imports only the module of its own."""

# One line per verb: "module:function" within bernhf.cli, and the panel of `--help`.
# The function may also be a typer.Typer, for a verb with commands of its own.
VERBS: dict[str, tuple[str, str]] = {
    "select-order": ("selection:select_order", "Fits"),
    "fit": ("fitting:fit", "Fits"),
    "yields": ("fitting:yields", "Fits"),
    "scan": ("profiles:scan", "Fits"),
    "interval": ("profiles:interval", "Fits"),
    "contour": ("profiles:contour", "Fits"),
    "cramer-rao": ("fitting:cramer_rao", "Fits"),
    "ranking": ("fitting:ranking", "Fits"),
    "toys": ("fitting:toys", "Fits"),
    "cls": ("hypotheses:cls", "Tests and limits"),
    "limit": ("hypotheses:limit", "Tests and limits"),
    "significance": ("hypotheses:significance", "Tests and limits"),
    "grid": ("signal_grid:grid", "Tests and limits"),
    "validate": ("overview:validate", "Workspaces"),
    "inspect": ("overview:inspect", "Workspaces"),
    "patch": ("editing:patch", "Workspaces"),
    "add-polynomial": ("editing:add_polynomial", "Workspaces"),
    "prune": ("editing:prune", "Workspaces"),
    "rename": ("editing:rename", "Workspaces"),
    "combine": ("editing:combine", "Workspaces"),
    "diff": ("editing:diff", "Workspaces"),
    "digest": ("editing:digest", "Workspaces"),
    "patchset": ("patchsets:app", "Workspaces"),
    "build": ("building:build", "Workspaces"),
    "compile": ("publishing:compile", "Publishing"),
    "publish": ("publishing:publish", "Publishing"),
    "verify": ("publishing:verify", "Publishing"),
    # The end of the table.
}
