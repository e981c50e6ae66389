"""Read a distribution that is a pdf, such as a `mixture_dist`, as a channel."""

from collections.abc import Collection, Iterator

from bernhf.compiler.naming import Namer
from bernhf.interop.hs3.reading.catalogue import Catalogue, resolved
from bernhf.interop.hs3.reading.datasets import data_of
from bernhf.interop.hs3.reading.nodes import Node
from bernhf.interop.hs3.reading.roofit_classes import FileComponent
from bernhf.interop.roofit.channels import Channel, Translation
from bernhf.interop.roofit.components import Component, Events, Json
from bernhf.interop.roofit.composite_pdfs import expected_events
from bernhf.interop.roofit.terms import Term, term_of
from bernhf.interop.roofit.translator import MAX_DEPTH


def without_constraints(
    catalogue: Catalogue, reference: Node, observables: Collection[str]
) -> tuple[Node, list[Node]]:
    """Split a distribution into its model of the data, and the factors that are constraints."""
    models, constraints = [], []
    seen, waiting = set(), [reference]
    while waiting:
        factor = waiting.pop()
        node = resolved(factor, catalogue.distributions, "distribution")
        if node["type"].text() == "product_dist":
            if factor.text() in seen:
                node.refuse("depends on itself, or is twice in one product")
            seen.add(factor.text())
            waiting += list(node["factors"])[::-1]
        elif node["type"].text() == "histfactory_dist" or catalogue.depends_on(
            factor.text(), observables
        ):
            models.append(factor)
        else:
            constraints.append(factor)
    whole = catalogue.distributions[reference.text()]
    if not models:
        whole.refuse("does not depend on the observables of its data")
    if len(models) == 1:
        return catalogue.distributions[models[0].text()], constraints
    product = {
        "name": reference.text(),
        "type": "product_dist",
        "factors": [m.value for m in models],
    }
    return Node(product, whole.place, whole.read), constraints


def _parts(channel: Channel, pdf: Component, depth: int = 0) -> Iterator[tuple[Component, Term]]:
    """Yield the pdfs of an extended sum, each with its own number of events."""
    translator = channel.translator
    summands = pdf.arguments("_pdfList") if pdf.kind == "RooAddPdf" and depth < MAX_DEPTH else []
    numbers = list(map(translator.term, pdf.arguments("_coefList"))) if summands else []
    if summands and len(numbers) == len(summands):
        yield from zip(summands, numbers, strict=True)
    elif summands and not numbers:
        for summand in summands:
            yield from _parts(channel, summand, depth + 1)
    else:
        yield pdf, expected_events(translator, pdf) or term_of(1)


def pdf_channel(
    catalogue: Catalogue, translation: Translation, node: Node, name: str, data: Node
) -> tuple[Json, Json]:
    """Return a channel and its observation."""
    pdf = FileComponent(catalogue, node["name"], node)
    channel = Channel(translation, name, data_of(data, node), [pdf])
    is_extended = expected_events(channel.translator, pdf) is not None
    keys = channel.keys
    if "extended" in node:
        if node["extended"].flag() and not is_extended:
            node.refuse("is extended, but has no number of events for each of its summands")
        is_extended = node["extended"].flag()
    if is_extended:
        parts = list(_parts(channel, pdf))
    elif isinstance(channel.data, Events):
        parts, keys = [(pdf, term_of(len(channel.data.weights) or 1))], keys | {"extended": False}
    else:  # with the expected total held, the term for the number of events is a constant
        parts = [(pdf, term_of(channel.data.counts.sum() or 1))]
    samples, names = [], Namer(())
    for i, (part, events) in enumerate(parts):
        samples += channel.samples_of(part, names(part.name, i), events)
    return {"name": name, **keys, "samples": samples}, {"name": name, **channel.observation}
