"""Read and change the files of a bundle."""

import json
from functools import reduce
from operator import getitem

import bernhf


def read(path):
    return json.loads(path.read_bytes())


def edit(folder, name, path, change, forge=True):
    """Change one value, and by default make the digests match again."""
    document = read(folder / name)
    parent = reduce(getitem, path[:-1], document)
    parent[path[-1]] = change(parent[path[-1]])
    bernhf.save(document, folder / name)
    if forge:
        record = read(folder / "record.json")
        del record["digest"]
        if name != "record.json":
            record["files"][name] = bernhf.digest(document)
        bernhf.save({**record, "digest": bernhf.digest(record)}, folder / "record.json")
