"""The scores that the two papers report, to be shown beside ours and never mixed with them."""

from typing import NamedTuple

import pandas as pd

from pipeline.cells import Cell
from pipeline.lexicon.templates import FEATURE_SETS
from pipeline.tasks import GLUE_FILES

_SAE = "Learned Syntax Aware Embeddings Using Equivariant Graph Neural Networks"
_FCM = "Factor-based Compositional Embedding Models"
# Its Table 2: the GLUE tasks in alphabetical order, and CoNLL.
_TEXT = {
    "all-sae-all": (0.6140, 0.8373, 0.8967, 0.9054, 0.8793, 0.6823, 0.9243, 0.8812, 0.3380, 0.9518),
    "all-sae-sae": (0.0416, 0.5727, 0.8194, 0.7831, 0.6996, 0.5560, 0.8073, 0.7664, 0.5493, 0.7740),
    "all-sae-none": (0.0000, 0.4976, 0.8122, 0.6998, 0.5940, 0.5199, 0.6319, -0.0077, 0.5070, 0.1665),
    "all-fm-fm": (0.6157, 0.8397, 0.8946, 0.8969, 0.8745, 0.6751, 0.9266, 0.8757, 0.5211, 0.9516),
    "all-fm-none": (0.0000, 0.4107, 0.8122, 0.6008, 0.0036, 0.5235, 0.5333, -0.0821, 0.4366, 0.1946),
    "sae-sae-all": (0.6207, 0.8383, 0.8981, 0.9072, 0.8761, 0.6715, 0.9278, 0.8929, 0.3803, 0.9515),
    "sae-sae-sae": (0.3556, 0.5827, 0.8189, 0.8049, 0.7329, 0.5560, 0.8337, 0.7811, 0.5493, 0.8599),
    "sae-sae-none": (0.0000, 0.4636, 0.8122, 0.6820, 0.5926, 0.5271, 0.6800, 0.5970, 0.5634, 0.4020),
    "none-sae-all": (0.1186, 0.6435, 0.7504, 0.4946, 0.7161, 0.4838, 0.8234, 0.1920, 0.5634, 0.7548),
    "none-sae-sae": (0.0000, 0.3873, 0.8122, 0.5508, 0.3575, 0.5199, 0.6239, 0.0606, 0.5634, 0.1156),
    "none-fm-fm": (0.1002, 0.6429, 0.7549, 0.6013, 0.7257, 0.5090, 0.8165, 0.1984, 0.5493, 0.6951),
}
# Its Table 3, in the order of the feature sets.
_RELATIONS = {"log-linear": (0.776, 0.794, 0.820, 0.814), "log-quadratic": (0.806, 0.822, 0.825, 0.830)}


class Published(NamedTuple):
    caption: str
    rows: pd.DataFrame


def published(table: str) -> Published | None:
    text = pd.DataFrame(
        Cell.parse(cell)._asdict() | dict(zip([*GLUE_FILES, "F1"], scores, strict=True))
        for cell, scores in _TEXT.items()
    )
    caution = (
        "BERT-base, whole data sets and one seed. Its `none` rows look like a randomly initialised encoder."
    )
    if table in ("glue", "conll"):
        rows = text.drop(columns="F1" if table == "glue" else list(GLUE_FILES))
        return Published(f"Table 2 of “{_SAE}”: {caution}", rows)
    if table == "semeval":
        scores = [
            (model, *each)
            for model, row in _RELATIONS.items()
            for each in zip(FEATURE_SETS, row, strict=True)
        ]
        caption = f"Table 3 of “{_FCM}”, with other word vectors, parser and entity types."
        return Published(caption, pd.DataFrame(scores, columns=["model", "features", "macro_f1"]))
    if table == "smp":
        reason = "All but the first of its errors are far above the training mean's, so they are no target."
        return Published(f"Table 3 of “{_SAE}” is left out. {reason}", pd.DataFrame())
    return None
