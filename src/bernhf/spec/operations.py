"""The functions behind the verbs that edit. Each takes any mapping that is a valid workspace."""

from collections.abc import Sequence
from typing import Any

from bernhf.keywords import public
from bernhf.spec.editing.base import Names, Part
from bernhf.spec.editing.combining import combined
from bernhf.spec.editing.orders import Order
from bernhf.spec.editing.pruning import Renames
from bernhf.spec.workspace import Workspace


@public
def patch(workspace: Part, *patches: Any) -> Workspace:
    """Apply JSON Patches (RFC 6902) in turn. Only the final result is validated.

    Parameters
    ----------
    workspace
        A workspace, or a mapping that is a valid one.
    *patches
        Each a list of operations, or a file that holds one.

    Returns
    -------
    Workspace

    Examples
    --------
    >>> import bernhf
    >>> workspace = bernhf.load("workspaces/peak_search.json")
    >>> no_signal = [{"op": "remove", "path": "/channels/0/samples/1"}]
    >>> len(bernhf.patch(workspace, no_signal)["channels"][0]["samples"])
    1
    """
    return Workspace(workspace).patch(*patches)


@public
def prune(
    workspace: Part,
    modifiers: Names | None = None,
    modifier_types: Names | None = None,
    samples: Names | None = None,
    channels: Names | None = None,
    measurements: Names | None = None,
    *,
    background_only: bool = False,
    other_forms: bool = False,
) -> Workspace:
    """Remove parts by name, wherever they occur, and the settings of parameters that vanish.

    Parameters
    ----------
    workspace
        A workspace, or a mapping that is a valid one.
    modifiers, modifier_types, samples, channels, measurements
        A name, or several, to remove.
    background_only
        Allows the POI to be removed. The measurement still names it, ready for a signal patch.
    other_forms
        Of a stored envelope's alternative forms, keep only those at which it starts. In one that
        `envelope` saved these are the best.

    Returns
    -------
    Workspace

    Examples
    --------
    >>> import bernhf
    >>> workspace = bernhf.load("workspaces/multi_channel.json")
    >>> bernhf.prune(workspace, channels="control")
    <Workspace with channels ['sideband', 'signal_region']>
    """
    return Workspace(workspace).prune(
        modifiers,
        modifier_types,
        samples,
        channels,
        measurements,
        background_only=background_only,
        other_forms=other_forms,
    )


@public
def rename(
    workspace: Part,
    modifiers: Renames | None = None,
    samples: Renames | None = None,
    channels: Renames | None = None,
    measurements: Renames | None = None,
    *,
    correlate: bool = False,
) -> Workspace:
    """Rename parts. The POI and the settings follow.

    Parameters
    ----------
    workspace
        A workspace, or a mapping that is a valid one.
    modifiers, samples, channels, measurements
        Each `{old: new}`. `modifiers` renames shape parameters too.
    correlate
        Allows two parameters to get one name, which makes them one parameter.

    Returns
    -------
    Workspace

    Examples
    --------
    >>> import bernhf
    >>> workspace = bernhf.load("workspaces/peak_search.json")
    >>> bernhf.rename(workspace, modifiers={"mu": "r"}).measurement()["config"]["poi"]
    'r'
    """
    return Workspace(workspace).rename(
        modifiers, samples, channels, measurements, correlate=correlate
    )


@public
def add_polynomial(
    workspace: Part,
    name: str,
    samples: Names,
    order: Order = 0,
    channels: Names | None = None,
    *,
    domain: Sequence[Any] | None = None,
    normalized: bool = False,
) -> Workspace:
    """Multiply samples by one Bernstein polynomial, which starts at 1 everywhere.

    Parameters
    ----------
    workspace
        A workspace, or a mapping that is a valid one.
    name
        The polynomial's name.
    samples
        The sample, or samples, that share it.
    order
        An integer, one per axis, or None for a polynomial that is switched off.
    channels
        By default every channel that has the samples.
    domain
        The `(lo, hi)` that is mapped to [0, 1], or one per axis. By default the axis range.
    normalized
        The polynomial changes a sample's shape, and keeps its total.

    Returns
    -------
    Workspace

    Examples
    --------
    >>> import bernhf
    >>> workspace = bernhf.load("workspaces/multi_channel.json")
    >>> bernhf.add_polynomial(workspace, "tilt", "fakes", 1, "control").polynomials["tilt"].orders
    (1,)
    """
    return Workspace(workspace).add_polynomial(
        name, samples, order, channels, domain=domain, normalized=normalized
    )


@public
def combine(left: Part, right: Part, join: str = "none", merge_channels: bool = False) -> Workspace:
    """Join two workspaces. Parameters of one name become one parameter.

    Parameters
    ----------
    left, right
        The workspaces.
    join
        What happens to a channel, observation or measurement that both have: "none" refuses it;
        "outer" refuses it unless the two agree, and merges measurements; "left outer" and "right
        outer" keep that side's, and warn of what they drop.
    merge_channels
        Channels of one name pool their samples, under the same rule.

    Returns
    -------
    Workspace

    Examples
    --------
    >>> import bernhf
    >>> workspace = bernhf.load("workspaces/peak_search.json")
    >>> later = bernhf.rename(workspace, channels={"spectrum": "run3"})
    >>> bernhf.combine(workspace, later, join="outer")
    <Workspace with channels ['spectrum', 'run3']>
    """
    return Workspace(combined(Workspace(left), Workspace(right), join, merge_channels))


@public
def unblind(workspace: Part, channels: Names | None = None) -> Workspace:
    """Lift the masks that blind a workspace. Kinematic masks stay, and nothing else changes.

    Parameters
    ----------
    workspace
        A workspace that still has its masked counts. That of a bundle does not.
    channels
        A name, or several; by default all.

    Returns
    -------
    Workspace

    Examples
    --------
    >>> import bernhf
    >>> workspace = bernhf.load("workspaces/peak_search.json")
    >>> bernhf.unblind(workspace.with_mask("spectrum", (120, 130))) == workspace
    True
    """
    return Workspace(workspace).unblind(channels)
