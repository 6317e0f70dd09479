"""Rank likely copies, wrong labels and outliers, by a pretrained model's embeddings."""

DEFAULT_MODEL = "timm/vit_small_patch14_reg4_dinov2.lvd142m"
DEFAULT_TOP = 1000
# Its folder among an output's work files, and the file there that has the last report.
FOLDER, RESULTS = "audit", "report.json"
