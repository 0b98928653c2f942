"""Which class each label value means."""

from collections.abc import Collection, Mapping, Sequence

from ringfence.errors import InputError
from ringfence.graph.schema import MAX_CLASSES
from ringfence.tables.cells import BOOLEANS, MISSING, CellError, as_category_name, as_text
from ringfence.tables.options import ImportOptions
from ringfence.tables.wording import listed

BINARY = LEGITIMATE, FRAUD = ("0", "1")

Meanings = dict[str, str | None]  # From a `label_word` to its class; None is unknown.

_UNKNOWN: Meanings = dict.fromkeys([*MISSING, "unknown", "unlabelled", "unlabeled"])
_USUAL = (
    {word: FRAUD if value else LEGITIMATE for word, value in BOOLEANS.items()}
    | dict.fromkeys(["1", "fraud", "fraudulent", "illicit", "chargeback"], FRAUD)
    | dict.fromkeys(["0", "legitimate", "legit", "licit", "genuine", "benign", "normal"], LEGITIMATE)
)


def label_word(cell: object) -> str | None:
    """A label value with its spelling evened out: Fraud is fraud, and 1.0 is 1."""
    if (text := as_category_name(cell)) is None:
        return None
    try:
        return as_text(float(text))
    except ValueError:
        return text.casefold()


class LabelParser:
    """Reads a label as one of `classes`, or as None if it is unknown."""

    def __init__(self, classes: Sequence[str], meanings: Mapping[str, str | None]) -> None:
        self._choices = [word for word, meaning in meanings.items() if meaning] or classes
        named = {label_word(name) or name: name for name in classes}
        self._meanings = _UNKNOWN | (_USUAL if tuple(classes) == BINARY else {}) | named | dict(meanings)

    def __call__(self, cell: object) -> str | None:
        if (word := label_word(cell)) is None:
            return None
        if word not in self._meanings:
            raise CellError(f"is not one of the labels {listed(self._choices)}")
        return self._meanings[word]


def settle_classes(
    found: Collection[str], where: str, options: ImportOptions
) -> tuple[tuple[str, ...], Meanings]:
    """The classes, and the meaning of each word `found` in the label columns or given in `options`."""
    given = _given(options)
    unknown = {word: None for word in found if word in _UNKNOWN}
    if {"-1", "0", "1"} <= set(found):
        unknown["-1"] = None
    meanings = unknown | given
    rest = sorted((word for word in found if word not in meanings), key=lambda word: (len(word), word))
    if options.fraud and not set(found) & {word for word in given if given[word] == FRAUD}:
        raise InputError(
            f"{where} has no label {listed(options.fraud)} for --fraud, only {listed(sorted(found))}."
        )
    if bool(options.fraud) != bool(options.legitimate):
        return BINARY, meanings | dict.fromkeys(rest, LEGITIMATE if options.fraud else FRAUD)
    usual = [word for word in rest if word in _USUAL]
    if not options.multiclass and usual == rest:
        return BINARY, meanings | {word: _USUAL[word] for word in rest}
    evident = len(rest) > 2 and not options.fraud and (not usual or all(word.isdigit() for word in rest))
    if not (options.multiclass or evident):
        raise InputError(
            f"{where} has the labels {listed(rest)}. Say what they mean with --fraud, --legitimate and "
            "--unknown, or keep each as a class with --multiclass."
        )
    if not 2 <= len(rest) <= MAX_CLASSES:
        raise InputError(f"{where} has {len(rest):,} distinct labels; there must be 2 to {MAX_CLASSES}.")
    return tuple(rest), meanings | {word: word for word in rest}


def _given(options: ImportOptions) -> Meanings:
    given: Meanings = {}
    for values, meaning in (
        (options.fraud, FRAUD),
        (options.legitimate, LEGITIMATE),
        (options.unknown, None),
    ):
        for word in filter(None, map(label_word, values)):
            if given.setdefault(word, meaning) != meaning:
                raise InputError(f"{listed([word])} is given to two of --fraud, --legitimate and --unknown.")
    return given
