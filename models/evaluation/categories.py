"""Pairs a model's labels with a data set's categories. Only names count: every tool numbers them its own way."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterable

# darknet's coco.names keeps the names of Pascal VOC. The rest of them differ from COCO's only by a space.
_OLD_SPELLINGS = {"aeroplane": "airplane", "motorbike": "motorcycle", "sofa": "couch", "tvmonitor": "tv"}


def plain_name(name: str) -> str:
    """Normalises a name, so that case, word separators and old spellings make no difference."""
    joined = re.sub(r"[\s_/-]+", "", unicodedata.normalize("NFKC", name).casefold())
    return _OLD_SPELLINGS.get(joined, joined)


def pair_names(labels: Iterable[str], categories: Iterable[str]) -> dict[str, str]:
    """Returns each label's category. Similar names pair only if that is unambiguous, as "a" and "A" may be two."""
    unpaired_labels, unpaired_categories = set(labels), set(categories)
    pairs = {name: name for name in unpaired_labels & unpaired_categories}
    alike = _by_plain_name(unpaired_categories - pairs.keys())
    for plain, names in _by_plain_name(unpaired_labels - pairs.keys()).items():
        if len(names) == len(alike[plain]) == 1:
            pairs[names[0]] = alike[plain][0]
    return pairs


def _by_plain_name(names: Iterable[str]) -> defaultdict[str, list[str]]:
    groups = defaultdict(list)
    for name in names:
        groups[plain_name(name)].append(name)
    return groups
