"""Stop where deep images use so little of their range that they would be stored nearly black."""

from packline.core.errors import UsageError


def make_range_error(name: object, peak: float) -> UsageError:
    """`peak` is the highest sample that was found."""
    is_whole_number = peak >= 1
    top = 2 ** max(8, int(peak).bit_length() + int(peak).bit_length() % 2) - 1 if is_whole_number else peak
    return UsageError(
        f"Deep images such as {name} would be stored nearly black, since their samples reach only {peak:g}. "
        f"Add --set image.range=[0,{top:g}], or [0,{65535 if is_whole_number else 1}] if they really are that dark."
    )
