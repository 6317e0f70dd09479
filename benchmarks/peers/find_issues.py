"""Print what CleanVision or cleanlab finds, as JSON: find_issues.py copies FOLDER, or labels FILE.npz"""

import itertools
import json
import sys
from pathlib import Path

import numpy as np


def find_copies(folder: str) -> list[tuple[str, ...]]:
    from cleanvision import Imagelab

    lab, kinds = Imagelab(folder, verbose=False), ("exact_duplicates", "near_duplicates")
    lab.find_issues({kind: {} for kind in kinds}, verbose=False)
    groups = [[Path(path).name for path in group] for kind in kinds for group in lab.info[kind]["sets"]]
    return [pair for group in groups for pair in itertools.combinations(group, 2)]


def rank_labels(file: str) -> list[int]:
    """As its tutorials do, with a cross-validated logistic regression. That finds more than its nearest neighbours."""
    from cleanlab.rank import get_label_quality_scores
    from sklearn.linear_model import LogisticRegression
    from sklearn.model_selection import cross_val_predict

    vectors, labels = np.load(file)["vectors"].astype(np.float32), np.load(file)["labels"]
    chances = cross_val_predict(
        LogisticRegression(max_iter=1000), vectors, labels, cv=5, method="predict_proba"
    )
    return list(np.argsort(get_label_quality_scores(labels, chances)).tolist())


if __name__ == "__main__":
    print(json.dumps((find_copies if sys.argv[1] == "copies" else rank_labels)(sys.argv[2])))
