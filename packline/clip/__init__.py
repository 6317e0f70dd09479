"""Datasets for Chinese-CLIP. They return NumPy arrays; only `loader` imports torch."""

from packline.clip.classes import Classes
from packline.clip.loading import loader
from packline.clip.models import resolution
from packline.clip.stored import Images, Pairs
from packline.clip.texts import Texts

__all__ = ["Classes", "Images", "Pairs", "Texts", "loader", "resolution"]
