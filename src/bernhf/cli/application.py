"""The Typer application: verbs loaded on demand, and errors turned into messages and exit codes."""

from importlib import import_module
from typing import Annotated, Any, NoReturn

import typer
from typer.core import TyperGroup

from bernhf import __version__
from bernhf.cli.overwriting import keeps_its_inputs
from bernhf.cli.verbs import VERBS
from bernhf.errors import BernhfError, InputError, suggest


class _Verbs(TyperGroup):
    def list_commands(self, ctx: Any) -> list[str]:
        return list(VERBS)

    def get_command(self, ctx: Any, cmd_name: str) -> Any:
        if cmd_name not in VERBS:
            if ctx.resilient_parsing:
                return None
            ctx.fail(f"There is no verb {cmd_name!r}. {suggest(cmd_name, VERBS)}")
        target, panel = VERBS[cmd_name]
        module, name = target.split(":")
        verb = getattr(import_module(f"bernhf.cli.{module}"), name)
        holder = typer.Typer(add_completion=False, rich_markup_mode="markdown")
        if isinstance(verb, typer.Typer):
            holder.add_typer(verb, name=cmd_name, rich_help_panel=panel)
            return typer.main.get_group(holder).commands[cmd_name]
        holder.command(cmd_name, rich_help_panel=panel)(keeps_its_inputs(verb))
        return typer.main.get_command(holder)

    def invoke(self, ctx: Any) -> Any:
        try:
            return super().invoke(ctx)
        except BrokenPipeError:
            raise  # Typer ends quietly, as it does for Ctrl-C
        except BernhfError as error:
            _fail(str(error), error.exit_code)
        except OSError as error:
            message = f"{error.filename}: {error.strerror}" if error.filename else str(error)
            _fail(message, InputError.exit_code)
        except MemoryError:
            _fail("there is not enough memory", BernhfError.exit_code)


def _fail(message: str, exit_code: int) -> NoReturn:
    from bernhf.cli.output import tell

    tell(f"error: {message}")
    raise typer.Exit(exit_code)


def _print_version(wanted: bool) -> None:
    if wanted:
        typer.echo(f"bernhf {__version__}")
        raise typer.Exit


app = typer.Typer(
    cls=_Verbs,
    name="bernhf",
    add_completion=False,
    no_args_is_help=True,
    rich_markup_mode="markdown",
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"]},
)


@app.callback()
def _root(
    version: Annotated[
        bool,
        typer.Option("--version", callback=_print_version, is_eager=True, help="Show the version."),
    ] = False,
) -> None:
    """Search for a peak, or measure one, on a background that is not known exactly.

    An analysis goes **build** (a workspace from your data), **review** (is the background model
    good enough?), **search** or **fit**, **report**, and **publish**. `bernhf VERB --help` explains
    each. A Combine datacard or an HS3 file comes in through **convert**.

    Exit codes: 0, done; 1, no trustworthy result, or a check failed; 2, bad input.
    """
