"""What decoding an image found or did. An index keeps these bits, so their values never change."""

import enum


class Finding(enum.IntFlag):
    NONE = 0
    ENLARGED = 1
    PADDED = 2
    BLENDED = 4  # see-through pixels were put on a background
    DARK = 8  # a deep image uses so little of its range that it came out nearly black
    PROFILE_IGNORED = 16  # it has a colour profile other than sRGB, which was not applied
    PROFILE_UNUSABLE = 32  # its profile is broken, or is for another kind of colour
    BANDS_DROPPED = 64  # it has bands that are neither colour nor alpha
    PROFILE_APPLIED = 128
    METADATA_REMOVED = 256  # from a file whose own bytes are stored
    BLANK = 512
    UNDEREXPOSED = 1024
    OVEREXPOSED = 2048


# What reports and the viewer call pictures that show little or nothing.
EXPOSURE_FINDINGS = {"blank": Finding.BLANK, "dark": Finding.UNDEREXPOSED, "blown_out": Finding.OVEREXPOSED}
